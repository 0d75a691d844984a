import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.Map;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringSerializer;

/** A producer whose first reply is lost must not write its record twice. Run it with -ea. */
class ControlsTest {
    static final HttpClient HTTP = HttpClient.newHttpClient();

    public static void main(String[] arguments) throws Exception {
        String api = arguments[1] + "/api";
        call("POST", api + "/faults", "{\"api\": \"Produce\", \"effect\": \"drop_response\", \"topic\": \"orders\"}");
        Map<String, Object> settings = Map.of("bootstrap.servers", arguments[0]);
        try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
            producer.send(new ProducerRecord<>("orders", "first"));
            assert call("GET", api + "/wait/records?topic=orders", "").contains("\"text\":\"first\"");
        }
        assert call("GET", api + "/faults", "").contains("\"fired\":1");
        assert call("GET", api + "/wait/records?topic=orders", "").contains("\"count\":1,");

        call("POST", api + "/reset", "");
        assert !call("GET", api + "/topics", "").contains("orders");
        System.out.println("passed");
    }

    static String call(String method, String url, String body) throws Exception {
        var request = HttpRequest.newBuilder(URI.create(url)).method(method, HttpRequest.BodyPublishers.ofString(body));
        var response = HTTP.send(request.build(), HttpResponse.BodyHandlers.ofString());
        assert response.statusCode() < 300 : response.body();
        return response.body();
    }
}
