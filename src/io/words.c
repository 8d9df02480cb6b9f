#include "io/words.h"

#include <stdlib.h>

int64_t phi_words_count(const phi_words *words)
{
    return (int64_t)json_object_size(words->numbers);
}

phi_status phi_words_number(phi_words *words, phi_span word, int64_t *number)
{
    words->key.size = 0;
    PHI_TRY(phi_bytes_append(&words->key, word.begin, phi_span_length(word)));
    const json_t *known = json_object_get(words->numbers, words->key.data);
    *number = known ? json_integer_value(known) : -1;
    if (known || words->classes || phi_words_count(words) == PHI_MAX_CLASSES) return PHI_OK;

    *number = phi_words_count(words);
    if (!words->numbers) words->numbers = json_object();
    if (json_object_set_new_nocheck(words->numbers, words->key.data, json_integer(*number)) != 0)
        return phi_fail(PHI_ERROR_MEMORY, "not enough memory for the labels");
    return PHI_OK;
}

phi_status phi_words_pack(const phi_words *words, phi_bytes *packed)
{
    const char *word;
    json_t *number;
    json_object_foreach(words->numbers, word, number)
        PHI_TRY(phi_bytes_append(packed, word, (int64_t)strlen(word) + 1));
    return PHI_OK;
}

static int compare_words(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

phi_status phi_words_settle(phi_words *words, phi_arena *arena, phi_labels *labels)
{
    const int64_t count = phi_words_count(words);
    const char **names, *word;
    double *classes, *class_of_number;
    PHI_TRY(PHI_ARENA_NEW(arena, count, &names));
    PHI_TRY(PHI_ARENA_NEW(arena, count, &classes));
    PHI_TRY(PHI_ARENA_NEW(arena, count, &class_of_number));

    json_t *number;
    json_object_foreach(words->numbers, word, number) names[json_integer_value(number)] = word;
    qsort(names, (size_t)count, sizeof *names, compare_words);
    for (int64_t i = 0; i < count; i++) {
        classes[i] = (double)i;
        class_of_number[json_integer_value(json_object_get(words->numbers, names[i]))] = classes[i];
    }
    words->classes = class_of_number;
    labels->class_count = count;
    labels->classes = classes;
    labels->class_names = names;
    return PHI_OK;
}

phi_status phi_words_adopt(phi_words *words, phi_arena *arena, const phi_labels *labels)
{
    double *class_of_number;
    PHI_TRY(PHI_ARENA_NEW(arena, labels->class_count, &class_of_number));
    for (int64_t i = 0; i < labels->class_count; i++) {
        int64_t number;
        PHI_TRY(phi_words_number(words, phi_span_of(labels->class_names[i]), &number));
        class_of_number[number] = labels->classes[i];
    }
    words->classes = class_of_number;
    return PHI_OK;
}

void phi_words_free(phi_words *words)
{
    json_decref(words->numbers);
    phi_bytes_free(&words->key);
    *words = (phi_words){0};
}
