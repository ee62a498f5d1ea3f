// Churns buffers that malloc serves, beside a heap of the JVM's own, which a sweep has to scan.
import java.nio.ByteBuffer;
import java.util.stream.IntStream;

public class Buffers {
  public static void main(String[] arguments) {
    int count = Integer.parseInt(arguments[0]);
    var records = IntStream.range(0, count).mapToObj(id -> "record " + id).toList();
    var recent = new ByteBuffer[1000];

    long start = System.nanoTime();
    for (int step = 0; step < count; step++) {
      var buffer = ByteBuffer.allocateDirect(500 + (int) (step * 7919L % 16000));
      recent[step % recent.length] = buffer.put(records.get(step).getBytes());
    }
    System.out.println("time\t" + (System.nanoTime() - start) / 1e9);
  }
}
