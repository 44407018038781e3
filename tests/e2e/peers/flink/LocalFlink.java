import java.util.HashMap;
import java.util.List;
import java.util.Map;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/** An environment whose jobs each run on a mini cluster on 127.0.0.1, and end at their first failure. */
final class LocalFlink {
  static StreamExecutionEnvironment create(Map<String, String> more) {
    Map<String, String> settings = new HashMap<>(more);
    for (String key : List.of("rest.address", "rest.bind-address", "jobmanager.rpc.address", "jobmanager.bind-host",
        "taskmanager.host", "taskmanager.bind-host")) {
      settings.put(key, "127.0.0.1");
    }
    settings.put("rest.bind-port", "0");
    settings.put("restart-strategy.type", "none");
    return StreamExecutionEnvironment.createLocalEnvironment(1, Configuration.fromMap(settings));
  }
}
