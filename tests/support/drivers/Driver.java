import static java.nio.charset.StandardCharsets.ISO_8859_1;
import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.databind.ObjectMapper;
import java.io.*;
import java.lang.reflect.*;
import java.net.*;
import java.time.Duration;
import java.util.*;
import java.util.concurrent.Future;
import org.apache.kafka.clients.admin.*;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.record.TimestampType;
import org.apache.kafka.common.serialization.*;

/** The Java client, from 2.8 on, behind the protocol that serving.py describes. */
public class Driver {
    static final ObjectMapper JSON = new ObjectMapper();
    static final Map<String, Class<?>> ASSIGNORS = Map.of(
        "range", RangeAssignor.class,
        "roundrobin", RoundRobinAssignor.class,
        "cooperative-sticky", CooperativeStickyAssignor.class);

    public static void main(String[] arguments) throws IOException {
        var server = new ServerSocket(0, 50, InetAddress.getByName("127.0.0.1"));
        new Thread(() -> accept(server)).start();
        System.out.println(server.getLocalPort());
        System.in.readAllBytes();
        Runtime.getRuntime().halt(0);
    }

    static void accept(ServerSocket server) {
        try {
            while (true) {
                var connection = server.accept();
                new Thread(() -> serve(connection)).start();
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    static void serve(Socket connection) {
        try (connection) {
            var lines = new BufferedReader(new InputStreamReader(connection.getInputStream(), UTF_8));
            var session = new Session();
            for (String line; (line = lines.readLine()) != null; ) {
                var reply = JSON.writeValueAsString(session.answer(JSON.readValue(line, List.class)));
                connection.getOutputStream().write((reply + "\n").getBytes(UTF_8));
            }
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    static class Session {
        Object client;

        Map<String, Object> answer(List<?> call) {
            try {
                var arguments = call.subList(1, call.size()).toArray();
                return Collections.singletonMap("result", invoke((String) call.get(0), arguments));
            } catch (Exception error) {
                var trace = new StringWriter();
                error.printStackTrace(new PrintWriter(trace));
                return Map.of("error", trace.toString());
            }
        }

        Object invoke(String name, Object[] arguments) throws ReflectiveOperationException {
            if (client == null) {
                client = Class.forName("Driver$" + name).getDeclaredConstructors()[0].newInstance(arguments);
                return null;
            }
            for (Method method : client.getClass().getDeclaredMethods()) {
                if (method.getName().equalsIgnoreCase(name.replace("_", ""))) return method.invoke(client, arguments);
            }
            throw new NoSuchMethodException(name);
        }
    }

    static Properties properties(Map<String, Object> settings) {
        var properties = new Properties();
        settings.forEach((key, value) -> properties.put(key, value.toString()));
        properties.computeIfPresent("partition.assignment.strategy", (key, name) -> ASSIGNORS.get(name).getName());
        return properties;
    }

    static byte[] toBytes(Object text) {
        return text == null ? null : ((String) text).getBytes(ISO_8859_1);
    }

    static String toText(byte[] bytes) {
        return bytes == null ? null : new String(bytes, ISO_8859_1);
    }

    static class Admin {
        final AdminClient admin;

        Admin(Map<String, Object> settings) {
            admin = AdminClient.create(properties(settings));
        }

        void createTopic(String topic, int partitions, Map<String, String> settings) throws Exception {
            admin.createTopics(List.of(new NewTopic(topic, partitions, (short) 1).configs(settings))).all().get();
        }

        void deleteTopic(String topic) throws Exception {
            admin.deleteTopics(List.of(topic)).all().get();
        }

        Set<String> topics() throws Exception {
            return admin.listTopics().names().get();
        }

        void close() {
            admin.close();
        }
    }

    static class Producer {
        final KafkaProducer<byte[], byte[]> producer;

        Producer(Map<String, Object> settings) {
            producer = new KafkaProducer<>(properties(settings), new ByteArraySerializer(), new ByteArraySerializer());
        }

        List<Long> send(String topic, List<Map<String, Object>> records) throws Exception {
            var futures = new ArrayList<Future<RecordMetadata>>();
            for (var fields : records) {
                Long timestamp = fields.get("timestamp_ms") instanceof Number given ? given.longValue() : null;
                var record = new ProducerRecord<>(
                    topic, (Integer) fields.get("partition"), timestamp,
                    toBytes(fields.get("key")), toBytes(fields.get("value")));
                for (var header : (List<?>) fields.get("headers")) {
                    record.headers().add((String) ((List<?>) header).get(0), toBytes(((List<?>) header).get(1)));
                }
                futures.add(producer.send(record));
            }
            producer.flush();
            var offsets = new ArrayList<Long>();
            for (var future : futures) offsets.add(future.get().offset());
            return offsets;
        }

        void close() {
            producer.close();
        }
    }

    static class Consumer implements ConsumerRebalanceListener {
        final KafkaConsumer<byte[], byte[]> consumer;
        final String topic;
        final List<Object> rebalances = new ArrayList<>();

        Consumer(Map<String, Object> settings, String topic) {
            var bytes = new ByteArrayDeserializer();
            consumer = new KafkaConsumer<>(properties(settings), bytes, bytes);
            this.topic = topic;
        }

        @Override
        public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
            rebalances.add(List.of("assigned", partitions.stream().map(TopicPartition::partition).toList()));
        }

        @Override
        public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
            rebalances.add(List.of("revoked", partitions.stream().map(TopicPartition::partition).toList()));
        }

        void subscribe() {
            consumer.subscribe(List.of(topic), this);
        }

        void assign(List<Integer> partitions) {
            consumer.assign(partitions.stream().map(partition -> new TopicPartition(topic, partition)).toList());
        }

        void seek(int partition, long offset) {
            consumer.seek(new TopicPartition(topic, partition), offset);
        }

        Map<String, Object> poll() {
            var records = new ArrayList<Object>();
            consumer.poll(Duration.ofMillis(50)).forEach(record -> records.add(fields(record)));
            Map<String, Object> report = Map.of("records", records, "rebalances", List.copyOf(rebalances));
            rebalances.clear();
            return report;
        }

        static Map<String, Object> fields(ConsumerRecord<byte[], byte[]> record) {
            var headers = new ArrayList<Object>();
            record.headers().forEach(header -> headers.add(Arrays.asList(header.key(), toText(header.value()))));
            var fields = new HashMap<String, Object>();
            fields.put("partition", record.partition());
            fields.put("offset", record.offset());
            fields.put("timestamp_ms", record.timestamp());
            fields.put("is_append_time", record.timestampType() == TimestampType.LOG_APPEND_TIME);
            fields.put("key", toText(record.key()));
            fields.put("value", toText(record.value()));
            fields.put("headers", headers);
            return fields;
        }

        Long offsetForTime(int partition, long timestamp) {
            var key = new TopicPartition(topic, partition);
            var found = consumer.offsetsForTimes(Map.of(key, timestamp)).get(key);
            return found == null ? null : found.offset();
        }

        List<Long> offsetRange(int partition) {
            var key = new TopicPartition(topic, partition);
            return List.of(consumer.beginningOffsets(Set.of(key)).get(key), consumer.endOffsets(Set.of(key)).get(key));
        }

        void commit() {
            consumer.commitSync();
        }

        void commitAsync() {
            consumer.commitAsync();
        }

        Long committed(int partition) {
            var key = new TopicPartition(topic, partition);
            var found = consumer.committed(Set.of(key)).get(key);
            return found == null ? null : found.offset();
        }

        void close() {
            consumer.close();
        }
    }
}
