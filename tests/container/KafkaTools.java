import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.reflect.InvocationTargetException;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs one of Kafka's tools for each line of its input, all in one JVM.
 * A line is the tool's input, its class and its arguments. The answer is its exit status, its output and its errors.
 * Texts are in base 64, with commas between.
 */
public class KafkaTools {
    // Both are set at the tool's first call to exit, since some tools catch what that throws here, and go on.
    private static Integer status;
    private static String printed;

    public static void main(String[] ignored) throws Exception {
        var requests = new BufferedReader(new InputStreamReader(System.in));
        var answers = System.out;
        var output = new ByteArrayOutputStream();
        var errors = new ByteArrayOutputStream();
        System.setOut(new PrintStream(output, true, UTF_8));
        System.setErr(new PrintStream(errors, true, UTF_8));
        List<Runnable> hooks = new ArrayList<>();
        Exit.setShutdownHookAdder((name, hook) -> hooks.add(hook));
        Exit.setExitProcedure((code, message) -> {
            if (status == null) {
                status = code;
                printed = drain(output) + "," + drain(errors);
            }
            throw new Error("exit");
        });
        for (String line; (line = requests.readLine()) != null; ) {
            var words = Arrays.stream(line.split(",", -1)).map(KafkaTools::decode).toArray(String[]::new);
            System.setIn(new ByteArrayInputStream(words[0].getBytes(UTF_8)));
            status = null;
            int exitStatus = 0;
            try {
                Object arguments = Arrays.copyOfRange(words, 2, words.length);
                Class.forName(words[1]).getMethod("main", String[].class).invoke(null, arguments);
            } catch (InvocationTargetException failure) {
                failure.getCause().printStackTrace();
                exitStatus = 1;
            }
            hooks.forEach(Runnable::run);
            hooks.clear();
            var rest = drain(output) + "," + drain(errors);
            answers.println(status == null ? exitStatus + "," + rest : status + "," + printed);
        }
    }

    private static String decode(String text) {
        return new String(Base64.getDecoder().decode(text), UTF_8);
    }

    private static String drain(ByteArrayOutputStream stream) {
        var text = Base64.getEncoder().encodeToString(stream.toByteArray());
        stream.reset();
        return text;
    }
}
