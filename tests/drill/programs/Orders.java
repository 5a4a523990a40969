package shop;

import java.io.File;
import java.util.concurrent.ThreadLocalRandom;

/** Orders none|monitor|deadlock|garbage: a threaded service, and its fault in an incident. */
public final class Orders {
  private static final Object STOCK = new Object();
  private static final Object BOOKS = new Object();
  private static final Object[] CACHE = new Object[600_000];
  private static String mode;
  private static volatile long sink;

  static boolean suffers(String fault) {
    return mode.equals(fault) && new File("incident").exists();
  }

  static void pause(long ms) {
    try {
      Thread.sleep(ms);
    } catch (InterruptedException e) {
      throw new IllegalStateException(e);
    }
  }

  static void price() {
    long hash = sink;
    for (int i = 0; i < 200_000; i++) {
      hash = hash * 31 + (hash >>> 7) + i;
    }
    sink = hash;
  }

  static void reserve() {
    synchronized (STOCK) {
      synchronized (BOOKS) {
        sink++;
      }
    }
  }

  static void recount() throws InterruptedException {
    synchronized (STOCK) {
      Thread.sleep(900);
    }
  }

  static void audit() throws InterruptedException {
    synchronized (BOOKS) {
      Thread.sleep(100);
      synchronized (STOCK) {
        sink++;
      }
    }
  }

  static void rebuildCache() {
    for (int i = 0; i < CACHE.length; i++) {
      CACHE[i] = new long[14];
    }
  }

  static void serve() {
    while (true) {
      pause(ThreadLocalRandom.current().nextLong(40));
      price();
      reserve();
    }
  }

  public static void main(String[] arguments) throws InterruptedException {
    mode = arguments[0];
    rebuildCache();
    for (int i = 0; i < 6; i++) {
      new Thread(Orders::serve, "worker-" + i).start();
    }
    while (true) {
      pause(20);
      if (suffers("monitor")) {
        recount();
      } else if (suffers("deadlock")) {
        audit();
      } else if (suffers("garbage")) {
        rebuildCache();
      }
    }
  }
}
