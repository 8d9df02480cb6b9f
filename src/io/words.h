/* Word labels. Each gets a number when it is first met, and a class once all are known. */
#ifndef PHI_IO_WORDS_H
#define PHI_IO_WORDS_H

#include "core/labels.h"
#include "io/bytes.h"
#include "io/span.h"

#include <jansson.h>

/* Empty when zeroed. */
typedef struct phi_words {
    json_t *numbers; /* a hash table from each word to its number */
    phi_bytes key;
    const double *classes; /* for each number; NULL while words may still be added */
} phi_words;

int64_t phi_words_count(const phi_words *words);

/* The number of a word, or -1 for a new one when there is no room or the classes are settled. */
phi_status phi_words_number(phi_words *words, phi_span word, int64_t *number);

/* Append every word, each with a zero byte after it. */
phi_status phi_words_pack(const phi_words *words, phi_bytes *packed);

/* Make the words the classes 0, 1, ... in byte order, and list them in `labels`. */
phi_status phi_words_settle(phi_words *words, phi_arena *arena, phi_labels *labels);

/* Take a model's named classes, and no others. */
phi_status phi_words_adopt(phi_words *words, phi_arena *arena, const phi_labels *labels);

void phi_words_free(phi_words *words);

#endif
