import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

/** For each line of a reader, a tab and a writer, prints the verdict, a tab and the reader as Java prints it. */
public class AvroVerdicts {
    public static void main(String[] arguments) {
        new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
            String[] texts = line.split("\t");
            try {
                Schema reader = new Schema.Parser().setValidateDefaults(false).parse(texts[0]);
                Schema writer = new Schema.Parser().setValidateDefaults(false).parse(texts[1]);
                System.out.println(SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getType() + "\t" + reader);
            } catch (RuntimeException error) {
                System.out.println("INVALID\t" + error.toString().replace('\n', ' '));
            }
        });
    }
}
