import java.time.Duration;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.AcknowledgeType;
import org.apache.kafka.clients.consumer.KafkaShareConsumer;
import org.apache.kafka.common.serialization.StringDeserializer;

/** Does to each record what its value says, and prints each delivery. Arguments: address, group, topic. */
public class ShareWorker {
    public static void main(String[] arguments) {
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", arguments[0], "group.id", arguments[1], "client.id", "worker",
            "share.acknowledgement.mode", "explicit", "reconnect.backoff.max.ms", 100);
        var renewed = new HashSet<String>();
        try (var consumer = new KafkaShareConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            consumer.subscribe(List.of(arguments[2]));
            while (true) {
                var records = consumer.poll(Duration.ofMillis(100));
                for (var record : records) {
                    int count = record.deliveryCount().orElseThrow();
                    var verdict = switch (record.value().split("-")[0]) {
                        case "reject" -> AcknowledgeType.REJECT;
                        case "poison" -> AcknowledgeType.RELEASE;
                        case "retry" -> count == 1 ? AcknowledgeType.RELEASE : AcknowledgeType.ACCEPT;
                        case "slow" -> renewed.add(record.value()) ? AcknowledgeType.RENEW : AcknowledgeType.ACCEPT;
                        default -> AcknowledgeType.ACCEPT;
                    };
                    consumer.acknowledge(record, verdict);
                    if (verdict != AcknowledgeType.RENEW) {
                        System.out.println("delivered " + record.value() + " " + count);
                    }
                }
                consumer.commitSync();
            }
        }
    }
}
