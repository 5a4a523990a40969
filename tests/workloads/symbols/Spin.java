// Spins in hotInJava until it is killed.
public class Spin {
  static long hotInJava(int n) {
    long sum = 0;
    for (int i = 0; i < n; i++) sum = (sum + (long) i * i) % 1000003;
    return sum;
  }

  public static void main(String[] arguments) {
    long sum = 0;
    for (int i = 0; i < 200; i++) sum += hotInJava(100000);
    System.out.println("warm " + sum);
    while (sum != 1) sum += hotInJava(100000);
  }
}
