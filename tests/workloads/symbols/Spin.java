// Runs long enough in hotInJava for it to be compiled and sampled, then waits for jcmd.
public class Spin {
  static long hotInJava(int n) {
    long sum = 0;
    for (int i = 0; i < n; i++) sum = (sum + (long) i * i) % 1000003;
    return sum;
  }

  public static void main(String[] arguments) throws InterruptedException {
    long sum = 0;
    for (int i = 0; i < 1000; i++) sum += hotInJava(100000);
    System.out.println("ran " + sum);
    Thread.sleep(Long.MAX_VALUE);
  }
}
