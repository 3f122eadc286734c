#include "compiler/schedule/affine_access.h"

#include "compiler/ir/range.h"
#include "compiler/schedule/costs.h"

#include "compiler/schedule/tuning.h"

enum { MAX_ACCESSES = 256, MAX_LEAVES = 16 };

typedef struct Candidate {
    const Stmt *stmt;
    Affine index;
    bool is_affine, is_certain;
} Candidate;

typedef struct Finder {
    Unit *unit;
    const Stmt *loop;
    Streams *streams;
    Stmts certain;
    LIST(Candidate) accesses; /* in the order of the text */
} Finder;

static void note_divisor(Finder *f, Value divisor) {
    EACH (Value, known, f->streams->divisors)
        if (same_value(*known, divisor)) return;
    PUSH(f->unit, f->streams->divisors, divisor);
}

static void list_accesses(Finder *f, Block block, bool is_inner) {
    EACH_STMT (stmt, block) {
        const Storage *storage = stmt->storage;
        if (is_quotient_of(stmt, f->loop)) note_divisor(f, stmt->operands.at[1]);
        list_accesses(f, stmt->body, is_inner || is_parallel_loop(stmt));
        list_accesses(f, stmt->otherwise, is_inner);
        if ((stmt->op != OP_LOAD && stmt->op != OP_STORE) || stmt->is_tally ||
            f->accesses.count > MAX_ACCESSES)
            continue;
        if (storage->kind == STORAGE_LOCAL || storage->kind == STORAGE_SHARED || storage->reducer ||
            storage->element->leaf_count > MAX_LEAVES)
            continue;
        Candidate access = {.stmt = stmt};
        access.is_affine = !is_inner && !stmt->neighbours &&
                           affine_in(f->unit, stmt->operands.at[0], f->loop, &access.index);
        EACH (Stmt *, certain, f->certain) access.is_certain |= *certain == stmt;
        PUSH(f->unit, f->accesses, access);
    }
}

static bool is_whole_store(const Candidate *access) {
    const Stmt *stmt = access->stmt;
    return stmt->op == OP_STORE && access->is_affine &&
           stmt->operands.count == 1 + stmt->storage->element->leaf_count;
}

/* No other iteration may touch an element that this one touches, if either writes it. So a load that is sure
 * to happen may move up past them, and a store down, as far as this iteration's own accesses allow. */
static bool can_move(const Finder *f, const Candidate *access) {
    bool is_store = access->stmt->op == OP_STORE;
    if (!access->is_affine ||
        (is_store ? !is_whole_store(access) : !access->is_certain && !access->stmt->is_proven))
        return false;
    EACH (Candidate, other, f->accesses) {
        if (other == access || other->stmt->storage != access->stmt->storage) continue;
        bool is_parallel = other->is_affine && is_parallel_affine(&other->index, &access->index);
        bool is_apart = is_parallel && other->index.constant != access->index.constant;
        if (!is_store && other->stmt->op == OP_STORE &&
            (!access->is_certain || (other < access && !is_apart)))
            return false;
        /* A store that may repeat, in a sequential loop, also comes before the accesses above it. */
        bool follows = other > access || !access->is_certain;
        if (is_store && follows && !is_apart && !(is_parallel && is_whole_store(other)) &&
            !(other < access && other->is_certain))
            return false;
    }
    return true;
}

static Stream *find_stream(const Streams *streams, const Stream *like, int64_t constant) {
    EACH (Stream, stream, streams->all)
        if (stream->storage == like->storage && stream->is_store == like->is_store &&
            stream->index.constant == constant && is_parallel_affine(&stream->index, &like->index))
            return stream;
    return NULL;
}

static void add_to_stream(Finder *f, const Candidate *access) {
    Storage *storage = access->stmt->storage;
    Stream wanted = {.storage = storage,
                     .index = access->index,
                     .element = storage->element,
                     .fields = 1,
                     .is_store = access->stmt->op == OP_STORE};
    Stream *stream = find_stream(f->streams, &wanted, wanted.index.constant);
    if (!stream) {
        PUSH(f->unit, f->streams->all, wanted);
        stream = &f->streams->all.at[f->streams->all.count - 1];
    }
    stream->is_conditional |= stream->is_store && (stream->accesses.count || !access->is_certain);
    PUSH(f->unit, stream->accesses, ((StreamAccess){access->stmt, access->stmt->first_leaf}));
}

/* Streams that take turns through an array, as x[i, 0] and x[i, 1] do, become one stream of records. */
static void join_fields(Unit *unit, const Streams *streams, Stream *first) {
    const Type *element = first->element;
    uint64_t stride = first->index.stride.bits, count = smaller((uint32_t)stride, (uint32_t)-stride);
    if (!is_constant(first->index.stride) || stride + MAX_LEAVES > 2 * (uint64_t)MAX_LEAVES || count < 2 ||
        first->index.constant > INT32_MAX || count * element->leaf_count > MAX_LEAVES ||
        count * element->size > RECORD_BYTES)
        return;
    Stream *members[MAX_LEAVES];
    Field fields[MAX_LEAVES];
    for (uint32_t i = 0; i < count; i++) {
        members[i] = find_stream(streams, first, first->index.constant + i);
        fields[i] = (Field){.type = element};
        if (!members[i] || members[i]->is_conditional || members[i]->fields > 1) return;
    }
    for (uint32_t i = 1; i < count; i++) {
        EACH (StreamAccess, access, members[i]->accesses)
            PUSH(unit, first->accesses,
                 ((StreamAccess){access->stmt, access->first_leaf + i * element->leaf_count}));
        members[i]->storage = NULL;
    }
    first->fields = (uint32_t)count;
    first->element = struct_type(unit, element->name, fields, first->fields);
}

const Stream *stream_of_extreme(const Streams *streams, Value fed, bool *is_magnitude) {
    const Stmt *source = origin_of(fed);
    *is_magnitude = source && source->op == OP_ABS;
    return stream_of(streams, *is_magnitude ? origin_of(source->operands.at[0]) : source, NULL);
}

/* A min or max that every iteration feeds with its 16-bit float, or with the magnitude of that, can take a
 * vector's items in pairs. */
static bool can_pair(const Finder *f, Value fed) {
    bool is_magnitude;
    const Stream *stream = stream_of_extreme(f->streams, fed, &is_magnitude);
    return stream && stream->element->size == 2 && stream->element->leaf_count == 1 && fed.type == F32;
}

static bool is_rising(const Finder *f, Value index, Affine *affine) {
    if (!affine_in(f->unit, index, f->loop, affine) || !has_unit_stride(affine)) return false;
    EACH (Stream, stream, f->streams->all)
        if (!stream->is_store && stream->fields <= 1 && is_equal_affine(&stream->index, affine)) return true;
    return is_surely_natural(index);
}

static void find_joined_feeds(const Finder *f) {
    Storages targets = fed_scalars(f->unit, f->loop);
    EACH (Stmt *, at, f->certain) {
        const Stmt *feed = *at;
        if (feed->op != OP_FEED || !has_storage(targets, feed->storage)) continue;
        ReducerKind kind = feed->storage->reducer->kind;
        if ((kind == REDUCER_MIN || kind == REDUCER_MAX) && can_pair(f, feed->operands.at[1]))
            PUSH(f->unit, f->streams->paired_feeds, *at);
        RisingFeed rising = {.stmt = feed};
        if ((kind == REDUCER_ARGMIN || kind == REDUCER_ARGMAX) && feed->operands.count == 3 &&
            is_rising(f, feed->operands.at[2], &rising.index))
            PUSH(f->unit, f->streams->rising_feeds, rising);
    }
}

static void find_float_divisor(const Finder *f) {
    EACH (Stmt *, at, f->certain) {
        const Value *in = (*at)->operands.at;
        if ((*at)->op == OP_DIV && in[1].type == F32 && !(*at)->is_fast && is_invariant(in[1], f->loop))
            f->streams->float_divisor = in[1];
    }
}

Streams *find_streams(Unit *unit, const Stmt *loop) {
    Finder f = {unit, loop, NEW(unit, Streams), certain_stmts(unit, loop), {0}};
    Streams *streams = f.streams;
    mark_changes(loop);
    list_accesses(&f, loop->body, false);
    EACH (Candidate, access, f.accesses)
        if (f.accesses.count <= MAX_ACCESSES && can_move(&f, access)) add_to_stream(&f, access);
    EACH (Stream, stream, streams->all)
        if (stream->storage) join_fields(unit, streams, stream);
    uint32_t kept = 0;
    EACH (Stream, stream, streams->all)
        if (stream->storage && kept < MAX_STREAMS) streams->all.at[kept++] = *stream;
    streams->all.count = kept;
    find_joined_feeds(&f);
    find_float_divisor(&f);
    return streams;
}

Streams *stream_over(Unit *unit, Storage *array) {
    Streams *streams = NEW(unit, Streams);
    PUSH(unit, streams->all,
         ((Stream){.storage = array, .index = {.stride = i64(1)}, .element = array->element, .fields = 1}));
    return streams;
}

Stream *stream_of(const Streams *streams, const Stmt *access, uint32_t *first_leaf) {
    EACH (Stream, stream, streams->all) {
        EACH (StreamAccess, known, stream->accesses) {
            if (known->stmt != access) continue;
            if (first_leaf) *first_leaf = known->first_leaf;
            return stream;
        }
    }
    return NULL;
}

int direction_of(const Stream *stream) {
    if (stream->fields == 1 && stream->element->size > VECTOR_BYTES) return 0;
    return same_value(stream->index.stride, i64(stream->fields)) -
           same_value(stream->index.stride, i64(-(int64_t)stream->fields));
}

Packing packing_of(const Stream *stream, uint32_t vector, bool crosses_rows) {
    const Type *element = stream->element;
    int direction = crosses_rows ? stream->row_step == ROW_STEP_NEXT : direction_of(stream);
    uint32_t bytes = element->size * vector, width = smaller(bytes & -bytes, VECTOR_BYTES);
    bool is_all_wide = element->size == 8 * element->leaf_count && element->alignment == 8;
    for (uint32_t i = 0; i < element->leaf_count; i++)
        is_all_wide &= scalar_size(element->leaves[i].scalar) == 8;
    Scalar word = is_all_wide ? U64 : U32;
    if (!direction || width < 4 || width <= element->alignment) return (Packing){0};
    return (Packing){word, bytes / scalar_size(word), width, direction < 0};
}

bool is_plain_stream(const Stream *stream) {
    return has_unit_stride(&stream->index) && direction_of(stream);
}

Polynomial offset_of(Unit *unit, const Stream *stream) {
    Polynomial offset = {0};
    EACH (Term, term, stream->index.offset)
        offset = add_polynomials(unit, offset, polynomial_of(unit, term->value), term->is_negated ? -1 : 1);
    return offset;
}

Value divides_into_vectors(Builder *b, const Streams *streams, Value begin, uint32_t vector) {
    if (!streams->divisors.count) return boolean(true);
    Value holds = is_planned(begin) ? EQ(REM(begin, vector), 0) : boolean(false);
    EACH (Value, divisor, streams->divisors) holds = both(b, holds, EQ(REM(*divisor, vector), 0));
    return holds;
}
