/* Copies statements through a builder, so that they fold again with what is now known. Inlining, unrolling
 * and lowering are all copies. Copying a statement again rebinds what it defines. */
#ifndef RDSL_COPIER_H
#define RDSL_COPIER_H

#include "compiler/ir/builder.h"

typedef struct Copier Copier;
struct Copier {
    Builder *b;
    uint32_t serial;
    /* Sees each statement first, and returns true if it built the replacement itself. May be NULL. */
    bool (*rewrite)(void *context, const Stmt *stmt);
    void *context;
    Inlining call;          /* if it copies a function's body: which, and for what call */
    const Inlining *latest; /* that it gave a statement, which the next can usually share */
    bool drops_marks;       /* of --check, for copies that only read what no iteration writes */
};

Copier new_copier(Builder *b);

void bind_value(Copier *copier, Value original, Value copy);
void bind_values(Copier *copier, Values originals, Values copies);
void bind_storage(Copier *copier, Storage *original, Storage *copy);
void bind_target(Copier *copier, const Stmt *original, Stmt *copy);

/* What was never bound stands for itself. */
Value copied_value(const Copier *copier, Value original);
Values copied_values(const Copier *copier, Values originals);
Storage *copied_storage(const Copier *copier, Storage *original);

/* Has copies of the block assign its own variables, and not new ones. */
void keep_variables(Copier *copier, Block block);

void copy_stmt(Copier *copier, const Stmt *stmt);
void copy_block(Copier *copier, Block block);

/* Functions outlive the scratch arena, so they must lose their bindings before it is rewound. */
void forget_bindings(Program *program);

#endif
