// Drives iceberg-go for the tests. Each line of input is a request, and each line of output its outcome, as JSON.
package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	_ "github.com/apache/iceberg-go/catalog/rest"
	_ "github.com/apache/iceberg-go/io/gocloud/s3"
	"github.com/apache/iceberg-go/table"
	"github.com/apache/iceberg-go/table/compaction"
)

type request struct {
	Action  string
	Catalog iceberg.Properties
	Table   table.Identifier

	// For "create", in the JSON of table metadata.
	Schema     *iceberg.Schema
	Spec       *iceberg.PartitionSpec
	Properties iceberg.Properties

	Rows   json.RawMessage // a list of objects
	Filter json.RawMessage // an expression of the REST protocol
	Key    []int           // the field ids of an equality delete
}

type outcome struct {
	Batches []arrow.RecordBatch `json:"batches"`
	Error   string              `json:"error,omitempty"`
}

func main() {
	input, output := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	for {
		var req request
		if err := input.Decode(&req); errors.Is(err, io.EOF) {
			return
		} else if err != nil {
			log.Fatal(err)
		}

		var result outcome
		var err error
		if result.Batches, err = serve(context.Background(), req); err != nil {
			result.Error = err.Error()
		}
		if err := output.Encode(result); err != nil {
			log.Fatal(err)
		}
	}
}

func serve(ctx context.Context, req request) ([]arrow.RecordBatch, error) {
	cat, err := catalog.Load(ctx, "sinter", req.Catalog)
	if err != nil {
		return nil, err
	}
	if req.Action == "create" {
		_, err := cat.CreateTable(ctx, req.Table, req.Schema,
			catalog.WithPartitionSpec(req.Spec), catalog.WithProperties(req.Properties))
		return nil, err
	}

	tbl, err := cat.LoadTable(ctx, req.Table)
	if err != nil {
		return nil, err
	}
	filter, err := iceberg.ParseExpr(req.Filter, tbl.Schema())
	if err != nil {
		return nil, err
	}
	if req.Action == "read" {
		return read(ctx, tbl, filter)
	}

	txn := tbl.NewTransaction()
	if err := change(ctx, tbl, txn, req, filter); err != nil {
		return nil, err
	}
	_, err = txn.Commit(ctx)
	return nil, err
}

func read(ctx context.Context, tbl *table.Table, filter iceberg.BooleanExpression) ([]arrow.RecordBatch, error) {
	_, records, err := tbl.Scan(table.WithRowFilter(filter)).ToArrowRecords(ctx)
	if err != nil {
		return nil, err
	}
	var batches []arrow.RecordBatch
	for batch, err := range records {
		if err != nil {
			return nil, err
		}
		batches = append(batches, batch)
	}
	return batches, nil
}

func change(ctx context.Context, tbl *table.Table, txn *table.Transaction, req request,
	filter iceberg.BooleanExpression,
) error {
	switch req.Action {
	case "delete":
		return txn.Delete(ctx, filter, nil)
	case "compact":
		return compact(ctx, tbl, txn)
	case "rewrite-manifests":
		_, err := txn.RewriteManifests(ctx)
		return err
	case "expire":
		return txn.ExpireSnapshots(table.WithOlderThan(0), table.WithRetainLast(1))
	}

	rows, err := parseRows(tbl, req.Rows)
	if err != nil {
		return err
	}
	switch req.Action {
	case "append":
		return txn.Append(ctx, rows, nil)
	case "overwrite":
		return txn.Overwrite(ctx, rows, nil, table.WithOverwriteFilter(filter))
	case "delete-by-key":
		return txn.CommitEqualityDeletes(ctx, req.Key, array.IterFromReader(rows), nil)
	}
	return fmt.Errorf("unknown action %q", req.Action)
}

func parseRows(tbl *table.Table, rows json.RawMessage) (array.RecordReader, error) {
	schema, err := table.SchemaToArrowSchema(tbl.Schema(), nil, true, false)
	if err != nil {
		return nil, err
	}
	batch, _, err := array.RecordFromJSON(memory.DefaultAllocator, schema, bytes.NewReader(rows), array.WithUseNumber())
	if err != nil {
		return nil, err
	}
	return array.NewRecordReader(schema, []arrow.RecordBatch{batch})
}

func compact(ctx context.Context, tbl *table.Table, txn *table.Transaction) error {
	config := compaction.DefaultConfig()
	config.MinInputFiles = 2
	plan, err := compaction.Analyze(ctx, tbl, config)
	if err != nil {
		return err
	}
	var groups []table.CompactionTaskGroup
	for _, group := range plan.Groups {
		groups = append(groups, table.CompactionTaskGroup{
			PartitionKey: group.PartitionKey, Tasks: group.Tasks, TotalSizeBytes: group.TotalSizeBytes,
		})
	}
	_, err = txn.RewriteDataFiles(ctx, groups, table.RewriteDataFilesOptions{})
	return err
}
