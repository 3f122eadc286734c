#include "compiler/ir/polynomial.h"

#include <math.h>
#include <string.h>

enum { MAX_MONOMIALS = 32, MAX_STEPS = 96, LARGE_FACTOR = 1000 };

static int compare_factors(const Monomial *x, const Monomial *y) {
    if (x->degree != y->degree) return x->degree < y->degree ? -1 : 1;
    for (uint32_t i = 0; i < x->degree; i++)
        if (x->factors[i] != y->factors[i]) return x->factors[i]->id < y->factors[i]->id ? -1 : 1;
    return 0;
}

static int64_t wrapped_product(int64_t x, int64_t y) {
    return (int64_t)((uint64_t)x * (uint64_t)y);
}

static void add_monomial(Unit *unit, Polynomial *p, Monomial added) {
    uint32_t at = 0;
    while (at < p->count && compare_factors(&p->at[at], &added) < 0) at++;
    if (at < p->count && compare_factors(&p->at[at], &added) == 0) {
        added.coefficient = (int64_t)((uint64_t)added.coefficient + (uint64_t)p->at[at].coefficient);
        memmove(&p->at[at], &p->at[at + 1], (--p->count - at) * sizeof added);
    }
    if (!added.coefficient) return;
    if (!p->capacity) *p = (Polynomial){NEW_ARRAY(unit, Monomial, 2), 0, 2};
    PUSH(unit, *p, added);
    memmove(&p->at[at + 1], &p->at[at], (p->count - 1 - at) * sizeof added);
    p->at[at] = added;
}

Polynomial add_polynomials(Unit *unit, Polynomial x, Polynomial y, int64_t scale) {
    Polynomial sum = {0};
    EACH (Monomial, term, x) add_monomial(unit, &sum, *term);
    EACH (Monomial, term, y) {
        Monomial scaled = *term;
        scaled.coefficient = wrapped_product(term->coefficient, scale);
        add_monomial(unit, &sum, scaled);
    }
    return sum;
}

bool multiply_polynomials(Unit *unit, Polynomial x, Polynomial y, Polynomial *product) {
    *product = (Polynomial){0};
    if (x.count * y.count > MAX_MONOMIALS) return false;
    EACH (Monomial, left, x) {
        EACH (Monomial, right, y) {
            Monomial term = {
                wrapped_product(left->coefficient, right->coefficient), left->degree + right->degree, {0}};
            if (term.degree > MAX_DEGREE) return false;
            for (uint32_t i = 0, j = 0; i + j < term.degree;) {
                bool is_left =
                    j == right->degree || (i < left->degree && left->factors[i]->id < right->factors[j]->id);
                term.factors[i + j] = is_left ? left->factors[i] : right->factors[j];
                ++*(is_left ? &i : &j);
            }
            add_monomial(unit, product, term);
        }
    }
    return true;
}

Monomial monomial_of(Register *factor) {
    return (Monomial){1, 1, {factor}};
}

typedef struct Expander {
    Unit *unit;
    bool opens_axes;
    uint32_t steps;
} Expander;

static Polynomial expand(Expander *e, Value value);

static bool can_expand(const Expander *e, const Stmt *stmt) {
    EACH (Value, operand, stmt->operands)
        if (is_variable(*operand)) return false;
    Op op = stmt->op;
    if (op == OP_SHL) return is_constant(stmt->operands.at[1]) && stmt->operands.at[1].bits < 63;
    return op == OP_ADD || op == OP_SUB || op == OP_MUL || op == OP_NEG || op == OP_MOVE ||
           (op == OP_AXIS && e->opens_axes);
}

static bool expand_stmt(Expander *e, const Stmt *stmt, Polynomial *p) {
    const Value *in = stmt->operands.at;
    Polynomial first = expand(e, in[0]), zero = {0};
    switch (stmt->op) {
    case OP_MOVE: *p = first; break;
    case OP_NEG: *p = add_polynomials(e->unit, zero, first, -1); break;
    case OP_SHL: *p = add_polynomials(e->unit, zero, first, INT64_C(1) << in[1].bits); break;
    case OP_MUL: return multiply_polynomials(e->unit, first, expand(e, in[1]), p);
    case OP_AXIS: {
        Polynomial outer = expand(e, in[1]);
        if (!multiply_polynomials(e->unit, outer, expand(e, in[2]), p)) return false;
        *p = add_polynomials(e->unit, first, *p, -1);
        break;
    }
    default: *p = add_polynomials(e->unit, first, expand(e, in[1]), stmt->op == OP_ADD ? 1 : -1);
    }
    return p->count <= MAX_MONOMIALS;
}

static Polynomial expand(Expander *e, Value value) {
    const Stmt *stmt = definition_of(value);
    Polynomial p = {0};
    if (stmt && value.type == I64 && ++e->steps <= MAX_STEPS && can_expand(e, stmt) &&
        expand_stmt(e, stmt, &p))
        return p;
    p = (Polynomial){0};
    add_monomial(e->unit, &p,
                 value.reg ? monomial_of(value.reg) : (Monomial){.coefficient = integer_of(value)});
    return p;
}

Polynomial polynomial_of(Unit *unit, Value value) {
    return expand(&(Expander){unit, false, 0}, value);
}

Polynomial fused_polynomial_of(Unit *unit, Value value) {
    return expand(&(Expander){unit, true, 0}, value);
}

Polynomial difference_of(Unit *unit, Value x, Value y) {
    return add_polynomials(unit, polynomial_of(unit, x), polynomial_of(unit, y), -1);
}

/* The divisor's coefficient is positive. */
static bool divide(const Monomial *term, const Monomial *divisor, Monomial *quotient) {
    uint32_t matched = 0;
    *quotient = (Monomial){.coefficient = term->coefficient / divisor->coefficient};
    for (uint32_t i = 0; i < term->degree; i++) {
        if (matched < divisor->degree && term->factors[i] == divisor->factors[matched])
            matched++;
        else
            quotient->factors[quotient->degree++] = term->factors[i];
    }
    return matched == divisor->degree && term->coefficient % divisor->coefficient == 0;
}

Polynomial coefficient_of(Unit *unit, Polynomial p, const Monomial *divisor) {
    Polynomial coefficient = {0};
    Monomial quotient;
    EACH (Monomial, term, p)
        if (divide(term, divisor, &quotient)) add_monomial(unit, &coefficient, quotient);
    return coefficient;
}

Polynomial remainder_of(Unit *unit, Polynomial p, const Monomial *divisor) {
    Polynomial rest = {0};
    Monomial quotient;
    EACH (Monomial, term, p)
        if (!divide(term, divisor, &quotient)) add_monomial(unit, &rest, *term);
    return rest;
}

bool is_equal_polynomial(Polynomial x, Polynomial y) {
    for (uint32_t i = 0; i < x.count && i < y.count; i++)
        if (x.at[i].coefficient != y.at[i].coefficient || compare_factors(&x.at[i], &y.at[i])) return false;
    return x.count == y.count;
}

bool is_constant_polynomial(Polynomial p, int64_t *constant) {
    *constant = p.count ? p.at[0].coefficient : 0;
    return !p.count || !p.at[p.count - 1].degree;
}

bool all_factors(Polynomial p, bool (*test)(const Register *factor, const void *context),
                 const void *context) {
    EACH (Monomial, term, p)
        for (uint32_t i = 0; i < term->degree; i++)
            if (!test(term->factors[i], context)) return false;
    return true;
}

static bool is_other(const Register *factor, const void *other) {
    return factor != other;
}

bool mentions(Polynomial p, const Register *factor) {
    return !all_factors(p, is_other, factor);
}

static bool is_planned_factor(const Register *factor, const void *context) {
    (void)context;
    return factor->kind == REGISTER_PLANNED;
}

bool is_planned_polynomial(Polynomial p) {
    return all_factors(p, is_planned_factor, NULL);
}

double magnitude_of(Polynomial p) {
    double total = 0;
    EACH (Monomial, term, p) total += fabs((double)term->coefficient) * pow(LARGE_FACTOR, term->degree);
    return total;
}

static Value build_monomial(Builder *b, const Monomial *term) {
    Value planned = i64(term->coefficient), rest = i64(1);
    for (uint32_t i = 0; i < term->degree; i++) {
        Value factor = register_value(term->factors[i]), *product = is_planned(factor) ? &planned : &rest;
        *product = MUL(*product, factor);
    }
    return MUL(rest, planned);
}

Value build_polynomial(Builder *b, Polynomial p) {
    Value planned = i64(0), rest = i64(0);
    EACH (Monomial, term, p) {
        Value product = build_monomial(b, term), *sum = is_planned(product) ? &planned : &rest;
        *sum = ADD(*sum, product);
    }
    return ADD(rest, planned);
}
