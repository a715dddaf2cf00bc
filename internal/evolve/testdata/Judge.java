import java.io.BufferedReader;
import java.io.InputStreamReader;
import org.apache.avro.Schema;
import org.apache.avro.SchemaCompatibility;

/** Reads lines of a reader's schema, a tab and a writer's. Prints whether Apache Avro finds each pair compatible. */
public class Judge {
  public static void main(String[] args) {
    new BufferedReader(new InputStreamReader(System.in)).lines().forEach(line -> {
      String[] pair = line.split("\t");
      Schema reader = new Schema.Parser().parse(pair[0]), writer = new Schema.Parser().parse(pair[1]);
      System.out.println(SchemaCompatibility.checkReaderWriterCompatibility(reader, writer).getType());
    });
  }
}
