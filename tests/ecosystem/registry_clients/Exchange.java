// Exchange URL SCHEMA HEX...: prints the `writer` of each message, then a message of its own in hex.
// Maven Central has Confluent's client only inside Flink's jar, under these package names.

import java.io.ByteArrayOutputStream;
import java.nio.ByteBuffer;
import java.util.*;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.avro.AvroSchema;
import org.apache.flink.avro.registry.confluent.shaded.io.confluent.kafka.schemaregistry.client.CachedSchemaRegistryClient;
import org.apache.flink.avro.shaded.org.apache.avro.generic.*;
import org.apache.flink.avro.shaded.org.apache.avro.io.*;

class Exchange {
    public static void main(String[] arguments) throws Exception {
        var client = new CachedSchemaRegistryClient(arguments[0], 100);
        for (var message : Arrays.copyOfRange(arguments, 2, arguments.length)) {
            byte[] bytes = HexFormat.of().parseHex(message);
            var schema = (AvroSchema) client.getSchemaById(ByteBuffer.wrap(bytes).getInt(1));
            client.getVersion("orders-value", schema); // as the deserializer does under Kafka Connect
            var decoder = DecoderFactory.get().binaryDecoder(bytes, 5, bytes.length - 5, null);
            var reader = new GenericDatumReader<GenericRecord>(schema.rawSchema());
            System.out.println(reader.read(null, decoder).get("writer"));
        }
        var schema = new AvroSchema(arguments[1]);
        var message = new ByteArrayOutputStream();
        message.write(ByteBuffer.allocate(5).putInt(1, client.register("orders-value", schema)).array());
        var value = new GenericRecordBuilder(schema.rawSchema()).set("writer", "java").build();
        var encoder = EncoderFactory.get().directBinaryEncoder(message, null);
        new GenericDatumWriter<GenericRecord>(schema.rawSchema()).write(value, encoder);
        System.out.println(HexFormat.of().formatHex(message.toByteArray()));
    }
}
