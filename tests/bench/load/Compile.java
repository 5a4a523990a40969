// Usage: java Compile.java FOLDER. Runs javac on FOLDER/Many.java, for ever.
import javax.tools.ToolProvider;

public class Compile {
  public static void main(String[] arguments) {
    final String folder = arguments[0];
    while (ToolProvider.getSystemJavaCompiler().run(null, null, null, "-d", folder, folder + "/Many.java") == 0) {}
    System.exit(1);
  }
}
