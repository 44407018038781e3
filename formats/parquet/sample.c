#include "formats/parquet/sample.h"

#include "formats/parquet/encoders.h"
#include "formats/parquet/hybrid.h"

#include <math.h>

enum {
    SAMPLE_VALUES = 16384,
    FEW_VALUES = 8,
    SAMPLE_BYTES = 256 * KIB,
};

/* What it costs to handle a byte before compression, in stored bytes. */
#define PLAIN_BYTE_COST 0.02

/* With more of its values distinct, a dictionary only makes work for readers. */
#define MAX_DISTINCT_SHARE 0.9

struct sample sample_begin(struct column_writer *writer, const struct parquet_column *column, bool *is_full)
{
    value_store_reset(&writer->values, column->width);
    return (struct sample){.writer = writer, .column = column, .is_full = is_full};
}

enum status sample_take(void *context, const struct page *page, struct error *err)
{
    struct sample *sample = context;
    struct value_store *store = &sample->writer->values;
    const struct entries *entries = &page->entries;
    size_t count = 0, bytes = store->data.size;

    (void)err;
    for (; count < entries->value_count && store->count + count < SAMPLE_VALUES && bytes < SAMPLE_BYTES;
         count++) {
        size_t index = entries->indices ? entries->indices[count] : count;

        bytes += values_range(&entries->values, index, index + 1).size;
    }
    value_store_add(store, &entries->values, entries->indices, count);
    *sample->is_full = count < entries->value_count;
    sample->entry_count +=
        (double)entries->count * (*sample->is_full ? (double)count / (double)entries->value_count : 1);
    sample->was_dictionary |= entries->indices != NULL;
    return STATUS_OK;
}

static double compressed_bytes(struct column_writer *writer, struct bytes plain)
{
    buffer_resize(&writer->stored, 0);
    page_compress(writer->codecs, writer->options->codec, (int)writer->options->zstd_level, plain,
                  &writer->stored);
    return (double)writer->stored.size;
}

static double cost_of(struct column_writer *writer, struct bytes plain)
{
    return compressed_bytes(writer, plain) + PLAIN_BYTE_COST * (double)plain.size;
}

/* Numbers the sample, and estimates how many distinct values the chunk has. Each further quarter of a sample
 * is taken to bring fewer new ones, by the factor by which the last quarter did. */
static double estimate_distinct(struct dictionary *dictionary, struct values sample, double scale,
                                uint32_t *numbers)
{
    double before = 0, last = 0;

    dictionary_reset(dictionary, sample.width);
    for (size_t quarter = 0; quarter < 4; quarter++) {
        size_t first = sample.count * quarter / 4, known = dictionary->store.count;
        struct values part = values_slice(sample, first, sample.count * (quarter + 1) / 4);

        dictionary_put(dictionary, &part, numbers + first);
        before = last;
        last = (double)(dictionary->store.count - known);
    }
    /* A handful of new values says little of a trend. */
    double factor = MIN(last / (before + FEW_VALUES), 1 - 1e-9);

    return (double)dictionary->store.count +
           last * factor * (1 - pow(factor, 4 * (scale - 1))) / (1 - factor);
}

/* `scale` is how many times the sample the chunk has. */
static double dictionary_cost(struct column_writer *writer, struct values sample, double scale)
{
    const struct value_store *store = &writer->dictionary.store;
    uint32_t *numbers = numbers_in(&writer->marked, sample.count);
    double distinct = estimate_distinct(&writer->dictionary, sample, scale, numbers);
    double growth = distinct / (double)store->count;
    unsigned width = bit_width(MAX(store->count, 2) - 1);

    if (distinct > MAX_DISTINCT_SHARE * (double)sample.count * scale ||
        (double)store->data.size * growth > (double)writer->options->dictionary_bytes)
        return INFINITY;
    buffer_resize(&writer->body, 0);
    hybrid_encode(&writer->body, width, numbers, sample.count);
    return cost_of(writer, buffer_bytes(&store->data)) * growth + PAGE_OVERHEAD_BYTES +
           cost_of(writer, buffer_bytes(&writer->body)) * scale * (1 + log2(growth) / width);
}

enum page_encoding default_encoding(const struct parquet_column *column)
{
    return column->encodings ? (enum page_encoding)__builtin_ctz(column->encodings) : ENCODING_PLAIN;
}

/* The sample in an encoding that has no dictionary. */
struct trial {
    enum page_encoding encoding;
    double cost, ratio;
};

static struct trial trial_of(struct column_writer *writer, enum page_encoding encoding, struct bytes encoded)
{
    double stored = compressed_bytes(writer, encoded), size = (double)encoded.size;

    return (struct trial){encoding, stored + PLAIN_BYTE_COST * size, stored / size};
}

static struct trial best_advanced_trial(const struct sample *sample)
{
    struct column_writer *writer = sample->writer;
    struct values values = value_store_values(&writer->values);
    struct trial best = {ENCODING_PLAIN, INFINITY, 0};

    for (unsigned left = sample->column->encodings; left; left &= left - 1) {
        enum page_encoding encoding = (enum page_encoding)__builtin_ctz(left);

        buffer_resize(&writer->body, 0);
        parquet_encode(&writer->body, encoding, sample->column->node->physical, &values, &writer->marked);
        struct trial trial = trial_of(writer, encoding, buffer_bytes(&writer->body));

        if (trial.cost < best.cost)
            best = trial;
    }
    return best;
}

/* Where the costs are close, the column stays as its writers have it. */
struct sample_result sample_choose(const struct sample *sample, double entry_count)
{
    struct column_writer *writer = sample->writer;

    if (writer->values.count == 0)
        return (struct sample_result){.best = {COLUMN_DIRECT, default_encoding(sample->column)}};
    struct bytes values = buffer_bytes(&writer->values.data);
    double scale = MAX(entry_count / sample->entry_count, 1);
    bool has_huge_value = (int64_t)values.size > SAMPLE_BYTES + writer->options->dictionary_bytes;
    bool may_have_dictionary = !forbids_dictionary(sample->column) && !has_huge_value;
    double with_dictionary =
        may_have_dictionary ? dictionary_cost(writer, value_store_values(&writer->values), scale) : INFINITY;
    struct trial plain = trial_of(writer, ENCODING_PLAIN, values), advanced = best_advanced_trial(sample);
    struct trial direct = advanced.cost < plain.cost * SIZE_TOLERANCE ? advanced : plain;
    double without = direct.cost * scale;
    double to_beat = sample->was_dictionary ? without * SIZE_TOLERANCE : without / SIZE_TOLERANCE;
    struct sample_result result = {
        .best = {with_dictionary < to_beat ? COLUMN_DICTIONARY : COLUMN_DIRECT, direct.encoding},
        .ratio = direct.ratio,
        .alternative = {COLUMN_DIRECT, advanced.encoding},
    };

    if (plan_is_advanced(result.best))
        result.alternative =
            (struct column_plan){may_have_dictionary ? COLUMN_DICTIONARY : COLUMN_DIRECT, ENCODING_PLAIN};
    return result;
}
