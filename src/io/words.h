/* The distinct words of a column: its labels or its categories. Words are numbered as they are
 * first met. Once all are known, the list is closed and each number gets a value. */
#ifndef PHI_IO_WORDS_H
#define PHI_IO_WORDS_H

#include "core/arena.h"
#include "io/bytes.h"

#include <jansson.h>

typedef struct phi_word {
    const char *text;
    int64_t line; /* of its first row; 0 if that is in another shard or file */
    int truth;    /* as phi_truth_of gives it */
} phi_word;

/* Empty when zeroed. */
typedef struct phi_words {
    json_t *numbers;      /* a hash table from each word to its number */
    phi_bytes list;       /* of phi_word, by number */
    const double *values; /* by number; NULL until the list is closed */
} phi_words;

static inline int64_t phi_words_count(const phi_words *words)
{
    return words->list.size / (int64_t)sizeof(phi_word);
}

static inline const phi_word *phi_word_at(const phi_words *words, int64_t number)
{
    return (const phi_word *)(const void *)words->list.data + number;
}

/* The number of a word, or -1. Any number of threads may look at once. */
int64_t phi_words_find(const phi_words *words, const char *word);
/* Give a new word the next number. */
phi_status phi_words_add(phi_words *words, const char *word, int64_t line);

/* Append every word, each with a zero byte after it. */
phi_status phi_words_pack(const phi_words *words, phi_bytes *packed);

/* Whether there are words, and each is true, false, yes or no. */
bool phi_words_are_booleans(const phi_words *words);

/* Find two words that phi_compare_folded takes for one, the earlier first; else two NULLs. */
phi_status phi_words_find_case_pair(const phi_words *words, const phi_word *pair[2]);

/* The same for two that differ by a full stop at the end. */
phi_status phi_words_find_stop_pair(const phi_words *words, const phi_word *pair[2]);

/* Close the list. Each word's value is its place in byte order, in which `sorted` lists them. */
phi_status phi_words_close(phi_words *words, phi_arena *arena, const char ***sorted);
/* Close a list of booleans. Each word's value is its truth. */
phi_status phi_words_close_booleans(phi_words *words, phi_arena *arena);
/* Make a closed list of these words, whose values are `values`, or their places if it is NULL. */
phi_status phi_words_adopt(phi_words *words, phi_arena *arena, const char *const *texts,
                           const double *values, int64_t count);

void phi_words_free(phi_words *words);

#endif
