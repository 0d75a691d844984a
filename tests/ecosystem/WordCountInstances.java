import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.ArrayList;
import java.util.List;
import java.util.Properties;
import java.util.TreeMap;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StoreQueryParameters;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.errors.InvalidStateStoreException;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.state.QueryableStoreTypes;

/**
 * Instances of WordCount's application, in a streams group. Arguments: the broker, a folder, and some words.
 *
 * <p>It runs the instances that the file `wanted` names, and keeps each word's total in the file `answers`.
 */
public class WordCountInstances {
    static final TreeMap<String, KafkaStreams> running = new TreeMap<>();

    public static void main(String[] arguments) throws Exception {
        Path folder = Path.of(arguments[1]);
        while (true) {
            List<String> wanted = List.of(Files.readString(folder.resolve("wanted")).split(" "));
            for (String name : List.copyOf(running.keySet())) {
                if (!wanted.contains(name)) running.remove(name).close();
            }
            for (String name : wanted) {
                if (!name.isEmpty()) running.computeIfAbsent(name, key -> start(arguments[0], folder, name));
            }
            List<String> answers = new ArrayList<>();
            for (String word : List.of(arguments).subList(2, arguments.length)) answers.add(word + " " + query(word));
            Path draft = Files.write(folder.resolve("draft"), answers);
            Files.move(draft, folder.resolve("answers"), StandardCopyOption.ATOMIC_MOVE);
            Thread.sleep(100);
        }
    }

    static KafkaStreams start(String address, Path folder, String name) {
        Properties settings = new Properties();
        settings.put("bootstrap.servers", address);
        settings.put("group.protocol", "streams");
        settings.put("state.dir", folder.resolve(name).toString());
        settings.put("application.id", "word-count");
        // Nothing listens there: the host only tells which instance to ask.
        settings.put("application.server", name + ":1");
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        settings.put("statestore.cache.max.bytes", 0);

        StreamsBuilder builder = new StreamsBuilder();
        builder.<String, String>stream("words")
            .groupBy((key, word) -> word)
            .count(Materialized.as("totals"))
            .toStream()
            .mapValues(count -> count.toString())
            .to("counts");
        KafkaStreams instance = new KafkaStreams(builder.build(), settings);
        instance.start();
        return instance;
    }

    static String query(String word) {
        if (running.isEmpty() || running.firstEntry().getValue().state() != KafkaStreams.State.RUNNING) return "unknown";
        var place = running.firstEntry().getValue().queryMetadataForKey("totals", word, Serdes.String().serializer());
        KafkaStreams owner = place == null ? null : running.get(place.activeHost().host());
        if (owner == null) return "unknown";
        try {
            var store = owner.store(StoreQueryParameters.fromNameAndType("totals", QueryableStoreTypes.keyValueStore()));
            return store.get(word) + " with " + place.standbyHosts().size() + " standby";
        } catch (InvalidStateStoreException moving) {
            return "unknown";
        }
    }
}
