import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.stream.IntStream;
import org.apache.flink.api.common.JobExecutionResult;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.JsonNode;
import org.apache.flink.shaded.jackson2.com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.api.bridge.java.StreamTableEnvironment;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;

/**
 * Runs Flink SQL. Each line of the standard input is a JSON array of a command and its arguments. Each gets a line of
 * the standard output, with a JSON object that has a "result" or an "error".
 */
public class SqlShell {
  private static final ObjectMapper JSON = new ObjectMapper();

  private StreamExecutionEnvironment flink;
  private StreamTableEnvironment session;
  private JobClient job;
  private CompletableFuture<JobExecutionResult> jobResult;

  private void openSession(JsonNode settings) {
    Map<String, String> values = new HashMap<>();
    settings.fieldNames().forEachRemaining(key -> values.put(key, settings.get(key).asText()));
    flink = LocalFlink.create(values);
    session = StreamTableEnvironment.create(flink);
  }

  private List<Object> runToEnd(String statement) throws Exception {
    List<Object> rows = new ArrayList<>();
    // The iterator is not closed: that would cancel the job, whose cluster has ended with it.
    session.executeSql(statement).collect()
        .forEachRemaining(row -> rows.add(IntStream.range(0, row.getArity()).mapToObj(row::getField).toList()));
    return rows;
  }

  /** Iceberg's sink takes no DELETE statement, but it does take a stream of changes. */
  private void sendDelete(String table, JsonNode values) throws Exception {
    Row row = Row.ofKind(RowKind.DELETE, values.get(0).asLong(), values.get(1).asText(), values.get(2).asText());
    var changes = flink.fromData(Types.ROW(Types.LONG, Types.STRING, Types.STRING), row);
    session.fromChangelogStream(changes).executeInsert(table).await();
  }

  private String startJob(String statement) {
    job = session.executeSql(statement).getJobClient().orElseThrow();
    jobResult = job.getJobExecutionResult();
    return job.getJobID().toString();
  }

  private void cancelJob() {
    if (jobResult != null && !jobResult.isDone()) {
      job.cancel();
      jobResult.exceptionally(cancelled -> null).join();
    }
  }

  private Object run(JsonNode command) throws Exception {
    JsonNode argument = command.get(1);
    switch (command.get(0).asText()) {
      case "open" -> openSession(argument);
      case "sql" -> {
        return runToEnd(argument.asText());
      }
      case "delete" -> sendDelete(argument.asText(), command.get(2));
      case "start" -> {
        return startJob(argument.asText());
      }
      case "check" -> jobResult.getNow(null);
      case "wait" -> jobResult.get();
      case "cancel" -> cancelJob();
      default -> throw new IllegalArgumentException("unknown command: " + command);
    }
    return List.of();
  }

  public static void main(String[] arguments) throws Exception {
    PrintStream replies = System.out;
    System.setOut(System.err);
    SqlShell shell = new SqlShell();
    BufferedReader input = new BufferedReader(new InputStreamReader(System.in));

    for (String line = input.readLine(); line != null; line = input.readLine()) {
      try {
        replies.println(JSON.writeValueAsString(Map.of("result", shell.run(JSON.readTree(line)))));
      } catch (Exception | LinkageError failure) {
        StringWriter trace = new StringWriter();
        failure.printStackTrace(new PrintWriter(trace));
        replies.println(JSON.writeValueAsString(Map.of("error", trace.toString())));
      }
    }
    System.exit(0);
  }
}
