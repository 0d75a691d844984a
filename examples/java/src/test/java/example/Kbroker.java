package example;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.regex.Pattern;
import org.junit.jupiter.api.extension.AfterEachCallback;
import org.junit.jupiter.api.extension.BeforeEachCallback;
import org.junit.jupiter.api.extension.ExtensionContext;

/**
 * A JUnit 5 extension for kbroker. It clears the broker before each test, and adds its timeline to a failure.
 *
 * <pre>{@code @RegisterExtension static final Kbroker kafka = Kbroker.start("--topic", "orders");}</pre>
 */
public final class Kbroker implements BeforeEachCallback, AfterEachCallback {
    private static final List<String> COMMAND =
            List.of("kbroker", "serve", "--temp", "--test-controls", "--port", "0", "--json", "--exit-with-parent");
    private static final Map<List<String>, Kbroker> STARTED = new ConcurrentHashMap<>();
    private static final HttpClient HTTP =
            HttpClient.newBuilder().version(HttpClient.Version.HTTP_1_1).proxy(HttpClient.Builder.NO_PROXY).build();

    private final String readyLine;

    /** The same flags give the same broker. It lasts as long as the JVM, as a cached Spring context needs. */
    public static Kbroker start(String... flags) {
        return STARTED.computeIfAbsent(List.of(flags), Kbroker::new);
    }

    private Kbroker(List<String> flags) {
        var command = new ArrayList<>(COMMAND);
        command.addAll(flags);
        var builder = new ProcessBuilder(command).redirectError(ProcessBuilder.Redirect.INHERIT);
        try (var output = builder.start().inputReader()) {
            readyLine = output.readLine();
        } catch (IOException error) {
            throw new UncheckedIOException("Cannot run kbroker; install it, and put it on the PATH", error);
        }
        if (readyLine == null) {
            throw new IllegalStateException("kbroker did not start; the cause is on standard error");
        }
        post("/api/timeline");
    }

    public String bootstrapServers() {
        return readyField("bootstrap_servers");
    }

    /** Null without {@code --registry}. */
    public String registryUrl() {
        return readyField("registry_url");
    }

    /** Returns the answer's text. Like every request, it fails the test if it is refused or a wait times out. */
    public String get(String path) {
        return call("GET", path, "");
    }

    public String post(String path) {
        return call("POST", path, "");
    }

    public String post(String path, String json) {
        return call("POST", path, json);
    }

    public String delete(String path) {
        return call("DELETE", path, "");
    }

    @Override
    public void beforeEach(ExtensionContext context) {
        post("/api/start"); // the last test may have left it crashed
        post("/api/clear");
    }

    @Override
    public void afterEach(ExtensionContext context) {
        if (context.getExecutionException().isPresent()) {
            context.getExecutionException().get().addSuppressed(new Timeline(get("/api/timeline")));
            return;
        }
        try {
            get("/api/check"); // a fault that never fired fails the test
        } catch (AssertionError failure) {
            failure.addSuppressed(new Timeline(get("/api/timeline")));
            throw failure;
        }
    }

    private String call(String method, String path, String json) {
        var request = HttpRequest.newBuilder(URI.create(readyField("console_url") + path))
                .method(method, HttpRequest.BodyPublishers.ofString(json));
        if (readyField("token") != null) {
            request.header("Authorization", "Bearer " + readyField("token"));
        }
        var response = HTTP.sendAsync(request.build(), HttpResponse.BodyHandlers.ofString()).join();
        if (response.statusCode() >= 300) {
            throw new AssertionError(method + " " + path + ": " + response.body().replace("\\n", "\n").strip());
        }
        return response.body();
    }

    /** Addresses and tokens hold nothing that JSON escapes, so no parser is needed. */
    private String readyField(String name) {
        var found = Pattern.compile('"' + name + "\": *\"([^\"]*)\"").matcher(readyLine);
        return found.find() ? found.group(1) : null;
    }

    /** Every IDE and build tool prints a failure's suppressed exceptions. */
    private static final class Timeline extends RuntimeException {
        Timeline(String text) {
            super("what happened in kbroker\n" + text, null, false, false);
        }
    }
}
