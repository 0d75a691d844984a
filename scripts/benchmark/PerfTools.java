import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Arrays;

/** Runs one of Kafka's tools for each line of its input, all in one JVM, and prints "done" after each. */
public class PerfTools {
    public static void main(String[] ignored) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] words = line.split(" ");
            Object arguments = Arrays.copyOfRange(words, 1, words.length);
            Class.forName("org.apache.kafka.tools." + words[0]).getMethod("main", String[].class).invoke(null, arguments);
            System.out.println("done");
        }
    }
}
