import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.source.legacy.SourceFunction;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.runtime.typeutils.InternalTypeInfo;
import org.apache.flink.table.types.logical.BigIntType;
import org.apache.flink.table.types.logical.VarCharType;
import org.apache.iceberg.catalog.TableIdentifier;
import org.apache.iceberg.flink.CatalogLoader;
import org.apache.iceberg.flink.TableLoader;
import org.apache.iceberg.flink.sink.FlinkSink;
import org.apache.iceberg.flink.sink.IcebergSink;

/**
 * Upserts into db.t (id, note) on a mini cluster. The first failure ends the job and the program.
 *
 * <p>The arguments are the sink's class and the catalog's properties, as KEY=VALUE. Each line of the standard input
 * has rows as ID=NOTE, with spaces between them, which all go into one checkpoint. The job ends with that input.
 */
public class UpsertJob {
  private static final String END = "";
  private static final BlockingQueue<String> LINES = new LinkedBlockingQueue<>();

  @SuppressWarnings("deprecation")
  private static class Source implements SourceFunction<RowData> {
    @Override
    public void run(SourceContext<RowData> context) throws InterruptedException {
      for (String line = LINES.take(); !line.equals(END); line = LINES.take()) {
        synchronized (context.getCheckpointLock()) {
          for (String row : line.split(" ")) {
            String[] fields = row.split("=");
            context.collect(GenericRowData.of(Long.parseLong(fields[0]), StringData.fromString(fields[1])));
          }
        }
      }
    }

    @Override
    public void cancel() {
      LINES.add(END);
    }
  }

  private static TableLoader tableLoader(List<String> arguments) {
    Map<String, String> properties = new HashMap<>();
    for (String argument : arguments) {
      String[] pair = argument.split("=", 2);
      properties.put(pair[0], pair[1]);
    }
    var hadoop = new org.apache.hadoop.conf.Configuration();
    CatalogLoader catalog = properties.remove("type").equals("rest")
        ? CatalogLoader.rest("default", hadoop, properties)
        : CatalogLoader.custom("default", properties, hadoop, "org.apache.iceberg.jdbc.JdbcCatalog");
    return TableLoader.fromCatalog(catalog, TableIdentifier.of("db", "t"));
  }

  private static void readInput() {
    new BufferedReader(new InputStreamReader(System.in)).lines().forEach(LINES::add);
    LINES.add(END);
  }

  @SuppressWarnings("deprecation")
  public static void main(String[] arguments) {
    StreamExecutionEnvironment flink = LocalFlink.create(Map.of("execution.checkpointing.interval", "300ms"));
    TableLoader table = tableLoader(List.of(arguments).subList(1, arguments.length));
    DataStream<RowData> rows =
        flink.addSource(new Source(), InternalTypeInfo.ofFields(new BigIntType(), VarCharType.STRING_TYPE));

    if (arguments[0].equals("IcebergSink")) {
      IcebergSink.forRowData(rows).tableLoader(table).equalityFieldColumns(List.of("id")).upsert(true).append();
    } else {
      FlinkSink.forRowData(rows).tableLoader(table).equalityFieldColumns(List.of("id")).upsert(true).append();
    }
    new Thread(UpsertJob::readInput).start();
    try {
      flink.execute();
      System.exit(0);
    } catch (Exception failure) {
      failure.printStackTrace();
      System.exit(1);
    }
  }
}
