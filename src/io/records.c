/* libcsv takes the records that have quotes. The others are split in place, which is faster. */
#include "io/records.h"

#include "io/bounds.h"

enum { PARSER_GROWTH_BYTES = 64 << 10 };

void phi_records_start(phi_records *records, phi_lines *lines)
{
    *records = (phi_records){.lines = lines};
    csv_init(&records->parser, CSV_EMPTY_IS_NULL);
    csv_set_blk_size(&records->parser, PARSER_GROWTH_BYTES);
}

void phi_records_free(phi_records *records)
{
    csv_free(&records->parser);
    phi_bytes_free(&records->cell_store);
    phi_bytes_free(&records->unquoted);
}

/* Trim no-break, narrow and ideographic spaces, which come with cells pasted from the web, and byte
 * order marks, which come with files joined end to end. */
static phi_slice without_unicode_blanks(phi_slice cell)
{
    static const char *const blanks[] = {"\xC2\xA0", "\xE2\x80\xAF", "\xE3\x80\x80",
                                         "\xEF\xBB\xBF"};
    for (int64_t before = -1; before != phi_slice_length(cell); cell = phi_trimmed(cell)) {
        before = phi_slice_length(cell);
        for (size_t i = 0; i < sizeof blanks / sizeof *blanks; i++) {
            const int64_t length = (int64_t)strlen(blanks[i]);
            if (phi_slice_starts_with(cell, blanks[i])) cell.begin += length;
            if (phi_slice_length(cell) >= length &&
                !memcmp(cell.end - length, blanks[i], (size_t)length))
                cell.end -= length;
        }
    }
    return cell;
}

static inline phi_status add_cell(phi_records *records, phi_slice cell)
{
    const bool ends_in_ascii =
        phi_slice_is_empty(cell) || ((*cell.begin | cell.end[-1]) & 0x80) == 0;
    if (!ends_in_ascii) cell = without_unicode_blanks(cell);
    if (records->count++ == PHI_MAX_TABLE_COLUMNS)
        return phi_line_fail(records->lines, records->line, ": more than the limit of %d columns",
                             PHI_MAX_TABLE_COLUMNS);
    return phi_bytes_append(&records->cell_store, &cell, sizeof cell);
}

static phi_status split_at_blanks(phi_records *records, phi_slice rest)
{
    for (phi_slice cell; !phi_slice_is_empty(cell = phi_take_word(&rest));)
        PHI_TRY(add_cell(records, cell));
    return PHI_OK;
}

static phi_status split_at_delimiter(phi_records *records, phi_slice rest)
{
    for (const char *end; (end = phi_slice_find(rest, records->delimiter)); rest.begin = end + 1)
        PHI_TRY(add_cell(records, phi_trimmed((phi_slice){rest.begin, end})));
    return add_cell(records, phi_trimmed(rest));
}

/* `text` is NULL for a cell that is empty and not quoted. */
static void on_cell(void *text, size_t length, void *state)
{
    phi_records *records = state;
    if (records->parser_status != PHI_OK || (!text && records->delimiter == ' ')) return;
    records->parser_status =
        phi_bytes_append(&records->unquoted, text ? text : "", (int64_t)length);
    if (records->parser_status == PHI_OK) records->unquoted.size++; /* keeps the zero byte */
}

static void on_record_end(int ending, void *state)
{
    (void)ending;
    ((phi_records *)state)->parser_finished = true;
}

static phi_status feed_parser(phi_records *records, phi_slice text)
{
    const size_t length = (size_t)phi_slice_length(text);
    if (csv_parse(&records->parser, text.begin, length, on_cell, on_record_end, records) != length)
        return phi_fail(PHI_ERROR_MEMORY, "not enough memory for a quoted cell");
    return records->parser_status;
}

/* libcsv knows one delimiter, so where any blank is one, tabs are fed as spaces. */
static phi_status feed_line(phi_records *records, phi_slice rest)
{
    for (const char *tab; records->delimiter == ' ' && (tab = phi_slice_find(rest, '\t'));
         rest.begin = tab + 1) {
        PHI_TRY(feed_parser(records, (phi_slice){rest.begin, tab}));
        PHI_TRY(feed_parser(records, phi_slice_of(" ")));
    }
    return feed_parser(records, rest);
}

static phi_status unquote_record(phi_records *records)
{
    phi_lines *lines = records->lines;
    const int64_t start = lines->input->offset;
    for (;;) {
        PHI_TRY(feed_line(records, lines->line));
        const bool last = phi_slice_is_empty(lines->ending);
        PHI_TRY(feed_parser(records, last ? phi_slice_of("\n") : lines->ending));
        if (records->parser_finished) return PHI_OK;

        records->cut_in_cell = lines->input->offset >= lines->stop;
        if (records->cut_in_cell)
            return phi_line_fail(lines, records->line,
                                 ": a quoted cell runs on into the next part; a table with line "
                                 "breaks in its cells cannot be read in parts that do not gather");
        PHI_TRY(phi_lines_next(lines));
        if (!lines->line.begin || lines->input->offset - start > PHI_MAX_LINE_BYTES)
            return phi_line_fail(lines, records->line, ": a quote is opened and never closed");
    }
}

static phi_status split_quoted(phi_records *records)
{
    csv_fini(&records->parser, NULL, NULL, NULL); /* forgets a record that was abandoned */
    csv_set_delim(&records->parser, (unsigned char)records->delimiter);
    records->unquoted.size = 0;
    records->parser_status = PHI_OK;
    records->parser_finished = false;
    PHI_TRY(unquote_record(records));

    for (int64_t at = 0; at < records->unquoted.size;) {
        const phi_slice cell = phi_slice_of(records->unquoted.data + at);
        PHI_TRY(add_cell(records, phi_trimmed(cell)));
        at += phi_slice_length(cell) + 1;
    }
    return PHI_OK;
}

static phi_status split_record(phi_records *records, phi_slice line)
{
    if (phi_slice_find(line, '"')) return split_quoted(records);
    if (records->delimiter == ' ') return split_at_blanks(records, line);
    return split_at_delimiter(records, line);
}

phi_status phi_records_next(phi_records *records)
{
    for (;;) {
        records->count = records->cell_store.size = 0;
        PHI_TRY(phi_lines_next(records->lines));
        if (!records->lines->line.begin) return PHI_OK;
        records->line = records->lines->number;
        PHI_TRY(split_record(records, records->lines->line));
        records->cells = (const void *)records->cell_store.data;
        if (records->keeps_empty_rows && records->count > 1) return PHI_OK;
        for (int64_t i = 0; i < records->count; i++)
            if (!phi_slice_is_empty(records->cells[i])) return PHI_OK;
    }
}
