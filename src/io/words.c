#include "io/words.h"

#include "io/cells.h"

#include <stdlib.h>

int64_t phi_words_find(const phi_words *words, const char *word)
{
    const json_t *number = json_object_get(words->numbers, word);
    return number ? json_integer_value(number) : -1;
}

phi_status phi_words_add(phi_words *words, const char *word, int64_t line)
{
    if (!words->numbers) words->numbers = json_object();
    if (json_object_set_new_nocheck(words->numbers, word, json_integer(phi_words_count(words))))
        return phi_fail(PHI_ERROR_MEMORY, "not enough memory for the words of a column");
    const char *kept = json_object_iter_key(json_object_iter_at(words->numbers, word));
    const phi_word entry = {kept, line, phi_truth_of(phi_slice_of(word))};
    return phi_bytes_append(&words->list, &entry, sizeof entry);
}

phi_status phi_words_pack(const phi_words *words, phi_bytes *packed)
{
    for (int64_t i = 0; i < phi_words_count(words); i++) {
        const char *word = phi_word_at(words, i)->text;
        PHI_TRY(phi_bytes_append(packed, word, (int64_t)strlen(word) + 1));
    }
    return PHI_OK;
}

bool phi_words_are_booleans(const phi_words *words)
{
    for (int64_t i = 0; i < phi_words_count(words); i++)
        if (phi_word_at(words, i)->truth < 0) return false;
    return phi_words_count(words) > 0;
}

static int compare_folded_then_by_number(const void *first, const void *second)
{
    const phi_word *a = *(const phi_word *const *)first, *b = *(const phi_word *const *)second;
    const int order = phi_compare_folded(a->text, b->text);
    return order ? order : (a > b) - (a < b);
}

phi_status phi_words_find_case_pair(const phi_words *words, const phi_word *pair[2])
{
    const int64_t count = phi_words_count(words);
    phi_arena arena = {0};
    const phi_word **sorted;
    pair[0] = pair[1] = NULL;
    PHI_TRY(phi_arena_host(&arena, count, sizeof(void *), (void *)&sorted));
    for (int64_t i = 0; i < count; i++) sorted[i] = phi_word_at(words, i);
    qsort((void *)sorted, (size_t)count, sizeof(void *), compare_folded_then_by_number);
    for (int64_t i = 1; i < count && !pair[0]; i++) {
        if (phi_compare_folded(sorted[i - 1]->text, sorted[i]->text) != 0) continue;
        pair[0] = sorted[i - 1];
        pair[1] = sorted[i];
    }
    phi_arena_rewind(&arena, NULL);
    return PHI_OK;
}

phi_status phi_words_find_stop_pair(const phi_words *words, const phi_word *pair[2])
{
    pair[0] = pair[1] = NULL;
    for (int64_t i = 0; i < phi_words_count(words) && !pair[0]; i++) {
        const phi_slice word = phi_slice_of(phi_word_at(words, i)->text);
        if (phi_slice_is_empty(word) || word.end[-1] != '.') continue;
        phi_bytes shorter = {0};
        PHI_TRY(phi_bytes_append(&shorter, word.begin, phi_slice_length(word) - 1));
        const int64_t other = phi_words_find(words, shorter.data);
        phi_bytes_free(&shorter);
        if (other < 0) continue;
        pair[other < i] = phi_word_at(words, i);
        pair[other > i] = phi_word_at(words, other);
    }
    return PHI_OK;
}

static int compare_bytes(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

phi_status phi_words_close(phi_words *words, phi_arena *arena, const char ***sorted)
{
    const int64_t count = phi_words_count(words);
    double *values;
    PHI_TRY(PHI_ARENA_NEW(arena, count, sorted));
    PHI_TRY(PHI_ARENA_NEW(arena, count, &values));
    for (int64_t i = 0; i < count; i++) (*sorted)[i] = phi_word_at(words, i)->text;
    qsort((void *)*sorted, (size_t)count, sizeof **sorted, compare_bytes);
    for (int64_t i = 0; i < count; i++) values[phi_words_find(words, (*sorted)[i])] = (double)i;
    words->values = values;
    return PHI_OK;
}

phi_status phi_words_close_booleans(phi_words *words, phi_arena *arena)
{
    double *values;
    PHI_TRY(PHI_ARENA_NEW(arena, phi_words_count(words), &values));
    for (int64_t i = 0; i < phi_words_count(words); i++) values[i] = phi_word_at(words, i)->truth;
    words->values = values;
    return PHI_OK;
}

phi_status phi_words_adopt(phi_words *words, phi_arena *arena, const char *const *texts,
                           const double *values, int64_t count)
{
    double *own;
    PHI_TRY(PHI_ARENA_NEW(arena, count, &own));
    for (int64_t i = 0; i < count; i++) {
        if (phi_words_find(words, texts[i]) >= 0) continue;
        own[phi_words_count(words)] = values ? values[i] : (double)i;
        PHI_TRY(phi_words_add(words, texts[i], 0));
    }
    words->values = own;
    return PHI_OK;
}

void phi_words_free(phi_words *words)
{
    json_decref(words->numbers);
    phi_bytes_free(&words->list);
    *words = (phi_words){0};
}
