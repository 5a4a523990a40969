// Usage: java Graph SCENE LIBRARY. A known call graph, for any JDK from 11 on.
//
// The names that tests look for begin with do_. Each thread that they ask about prints "ROLE ID".
// Each has its own loop: where HotSpot inlines two callees at one call, its tables may give either.
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.concurrent.locks.ReentrantLock;
import java.util.function.LongSupplier;

public class Graph {
  static final String SECRET = new StringBuilder("a7f3-terces-detnalp").reverse().toString();
  static volatile long sink;

  interface Step {
    void run() throws Exception;
  }

  static void announce(String role) throws Exception {
    Thread.currentThread().setName(role);
    System.out.println(role + " " + Files.readSymbolicLink(Path.of("/proc/thread-self")).getFileName());
  }

  static void start(String role, Step step) {
    new Thread(() -> {
      try {
        announce(role);
        step.run();
      } catch (Exception error) {
        throw new IllegalStateException(error);
      }
    }).start();
  }

  public static long do_leaf(long value) {
    for (long i = SECRET.length(); i < 2000; i++) value = value * 31 + (value >>> 7) + i; // The hot line.
    return value;
  }

  static long do_inlined(long value) { return do_leaf(value) + 1; }

  static void do_plain() { sink = do_inlined(sink); }

  static long do_deep(int depth) { return depth == 0 ? do_leaf(do_leaf(sink)) : do_deep(depth - 1) + 1; }

  static native void do_jni();

  static void do_callback() {
    for (int i = 0; i < 100; i++) sink = do_leaf(sink);
  }

  static int generation;
  static byte[] template;

  static volatile LongSupplier latest = () -> 0;

  // Each new class deoptimizes this.
  static void do_shift() { sink = latest.getAsLong(); }

  // Old classes are unloaded with their code, and one that never runs takes their memory. The
  // thread is named after the one that runs.
  static void do_churn() throws Exception {
    final String number = Integer.toString(10000 + generation++);
    announce("gen" + number);
    define("nev" + number);
    final Object made = define("gen" + number);
    latest = (LongSupplier) made;
    ((Runnable) made).run();
    if (generation % 4 == 0) System.gc();
  }

  static Object define(String name) throws Exception {
    final byte[] bytes = new String(template, StandardCharsets.ISO_8859_1)
        .replace("do_template", "do_" + name).getBytes(StandardCharsets.ISO_8859_1);
    final Class<?> type = new ClassLoader(Graph.class.getClassLoader()) {
      Class<?> define() { return defineClass(null, bytes, 0, bytes.length); }
    }.define();
    return type.getConstructor().newInstance();
  }

  public static class Made implements Runnable, LongSupplier {
    long value;

    public void run() {
      for (int i = 0; i < 20000; i++) do_template(i);
    }

    // The compiler leaves out the branch that it has not seen taken, which deoptimizes it later.
    void do_template(int round) { value = round < 18000 ? do_leaf(value) : do_leaf(value + 1); }

    public long getAsLong() { return do_leaf(value); }
  }

  static final Object monitor = new Object();
  static final ReentrantLock lock = new ReentrantLock();

  static void do_sleep() throws Exception { Thread.sleep(1000000); }

  static void do_enter() throws Exception {
    synchronized (monitor) {
      lock.lock();
      do_sleep();
    }
  }

  static void do_lock() { lock.lock(); }

  public static void main(String[] arguments) throws Exception {
    System.load(arguments[1]);
    template = Graph.class.getResourceAsStream("Graph$Made.class").readAllBytes();
    if (arguments[0].equals("monitor")) {
      start("holder", () -> do_enter());
      while (!lock.isLocked()) Thread.sleep(10);
      start("waiter", () -> do_enter());
      start("parked", () -> do_lock());
    } else {
      start("plain", () -> { while (true) do_plain(); });
    }
    if (arguments[0].equals("busy")) {
      start("deep", () -> { while (true) sink = do_deep(150); });
      start("jni", () -> { while (true) do_jni(); });
      start("churn", () -> { while (true) do_churn(); });
      start("shift", () -> { while (true) do_shift(); });
      start("sleep", () -> do_sleep());
    }
    System.out.println("ready");
  }
}
