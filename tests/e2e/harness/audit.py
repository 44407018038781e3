"""Checks that a rewrite's metadata tells the truth, including the parts that a plain scan never looks at."""

import math
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg.conversions import from_bytes
from pyiceberg.manifest import ManifestEntryStatus
from pyiceberg.types import StructType, UUIDType

from harness.engines import exactly, is_nan
from harness.tables import local


def audit_rewrite(table):
    """Audits the current snapshot, which must be a rewrite."""
    snapshot = table.refresh().current_snapshot()
    assert snapshot.summary.operation.value == "replace"
    entries = []
    for manifest in snapshot.manifests(table.io):
        listed = manifest.fetch_manifest_entry(table.io, discard_deleted=False)
        entries += listed
        if manifest.added_snapshot_id == snapshot.snapshot_id:
            audit_manifest(table, manifest, listed)

    live = [entry for entry in entries if entry.status != ManifestEntryStatus.DELETED]
    added = [entry.data_file for entry in live if entry.snapshot_id == snapshot.snapshot_id]
    removed = [
        entry.data_file
        for entry in entries
        if entry.status == ManifestEntryStatus.DELETED and entry.snapshot_id == snapshot.snapshot_id
    ]
    assert len({entry.data_file.file_path for entry in live}) == len(live)
    audit_summary(snapshot.summary, [entry.data_file for entry in live], added, removed)
    for data_file in added:
        audit_data_file(table, data_file)


def audit_summary(summary, live, added, removed):
    def figures(data_files):
        rows = sum(file.record_count for file in data_files)
        return [len(data_files), rows, sum(file.file_size_in_bytes for file in data_files)]

    def stated(*keys):
        return [int(summary[key] or 0) for key in keys]

    assert stated("added-data-files", "added-records", "added-files-size") == figures(added)
    assert stated("deleted-data-files", "deleted-records", "removed-files-size") == figures(removed)
    assert stated("added-records") == stated("deleted-records")
    if summary["total-records"] is not None:
        assert stated("total-data-files", "total-records") == figures(live)[:2]
    if summary["total-files-size"] is not None:
        assert stated("total-files-size") == figures(live)[2:]


def audit_manifest(table, manifest, entries):
    assert manifest.manifest_length == local(manifest.manifest_path).stat().st_size
    counts, rows = Counter(), Counter()
    for entry in entries:
        counts[entry.status] += 1
        rows[entry.status] += entry.data_file.record_count
    for status in ManifestEntryStatus:
        assert getattr(manifest, f"{status.name.lower()}_files_count") == counts[status]
        assert getattr(manifest, f"{status.name.lower()}_rows_count") == rows[status]

    live = [entry for entry in entries if entry.status != ManifestEntryStatus.DELETED]
    if table.format_version > 1 and live:
        assert manifest.min_sequence_number == min(entry.sequence_number for entry in live)

    fields = table.specs()[manifest.partition_spec_id].partition_type(table.schema()).fields
    if manifest.partitions is None:
        assert any(str(field.field_type) == "uuid" for field in fields), "only UUIDs have no order that readers share"
        return
    for position, (field, summary) in enumerate(zip(fields, manifest.partitions, strict=True)):
        values = [entry.data_file.partition[position] for entry in entries]
        assert summary.contains_null == (None in values)
        assert summary.contains_nan in (None, any(map(is_nan, values)))
        assert_enclosed(field, values, summary.lower_bound, summary.upper_bound)


def audit_data_file(table, data_file):
    path = local(data_file.file_path)
    with path.open("rb") as file:
        data = pq.ParquetFile(file).read()
    assert (data_file.file_size_in_bytes, data_file.record_count) == (path.stat().st_size, len(data))
    assert (data_file.sort_order_id or 0) in (0, table.sort_order().order_id)
    assert parquet_field_ids(data.schema) == set(table.schema().field_ids)

    columns = dict(leaves(table.schema().as_struct(), data.schema, data.columns))
    for field_id, values in columns.items():
        for counts, count in [
            (data_file.value_counts, len(values)),
            (data_file.null_value_counts, values.count(None)),
            (data_file.nan_value_counts, sum(map(is_nan, values))),
        ]:
            assert (counts or {}).get(field_id, count) == count, table.schema().find_column_name(field_id)
        bounds = ((side or {}).get(field_id) for side in (data_file.lower_bounds, data_file.upper_bounds))
        assert_enclosed(table.schema().find_field(field_id), values, *bounds)

    for position, field in enumerate(table.specs()[data_file.spec_id].fields):
        if field.source_id in columns:
            transform = field.transform.transform(table.schema().find_type(field.source_id))
            derived = set(exactly(comparable(transform(value)) for value in columns[field.source_id]))
            assert derived == {repr(comparable(data_file.partition[position]))}, field.name


def assert_enclosed(field, values, lower, upper):
    """Each bound that is present holds for every value."""
    ordered = [order(value) for value in values if value is not None and not is_nan(value)]
    # Implementations disagree on the order of UUIDs; compaction/test_bounds.py covers them.
    if not ordered or field.field_type == UUIDType():
        return
    if lower is not None:
        assert order(from_bytes(field.field_type, lower)) <= min(ordered), field.name
    if upper is not None:
        assert order(from_bytes(field.field_type, upper)) >= max(ordered), field.name


def order(value):
    """A sort key that puts -0.0 below 0.0."""
    assert not is_nan(value)
    return (value, math.copysign(1, value)) if isinstance(value, float) else (value,)


def comparable(value):
    """A UUID as its bytes, since PyIceberg yields either form."""
    return getattr(value, "bytes", value)


def field_id(arrow_field):
    return int(arrow_field.metadata[b"PARQUET:field_id"])


def parquet_field_ids(arrow_fields):
    ids = set()
    for field in arrow_fields:
        if pa.types.is_map(field.type):
            children = [field.type.key_field, field.type.item_field]
        else:
            children = [field.type.field(index) for index in range(field.type.num_fields)]
        ids |= {field_id(field)} | parquet_field_ids(children)
    return ids


def leaves(struct, arrow_fields, arrow_columns):
    """The values, as Iceberg stores them, of each primitive field outside lists and maps."""
    for arrow_field, column in zip(arrow_fields, arrow_columns, strict=True):
        field = struct.field(field_id(arrow_field))
        if isinstance(field.field_type, StructType):
            yield from leaves(field.field_type, arrow_field.type, column.flatten())
        elif pa.types.is_temporal(column.type):
            yield field.field_id, column.cast(f"int{column.type.bit_width}").to_pylist()
        elif field.field_type.is_primitive:
            yield field.field_id, list(map(comparable, column.to_pylist()))
