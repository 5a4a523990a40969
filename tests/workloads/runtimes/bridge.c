// Native code between the frames of graph.py and Graph.java.
#include <stdint.h>

#define STEP __attribute__((noinline))

STEP void do_native_leaf(void) {
  for (volatile int i = 0; i < 200000; i = i + 1) {
  }
}

STEP void do_native(void (*callback)(void)) {
  callback();
  do_native_leaf();
}

// JNI fixes each function's place in its table, so this builds without a JDK.
typedef void (*const* JniTable)(void);
typedef void* (*GetMethod)(JniTable* env, void* type, const char* name, const char* signature);
typedef void (*CallMethod)(JniTable* env, void* type, void* method, ...);
enum { kGetStaticMethodId = 113, kCallStaticVoidMethod = 141 };

STEP void do_native_call(JniTable* env, void* type) {
  void* method = ((GetMethod)(*env)[kGetStaticMethodId])(env, type, "do_callback", "()V");
  ((CallMethod)(*env)[kCallStaticVoidMethod])(env, type, method);
  do_native_leaf();
}

void Java_Graph_do_1jni(JniTable* env, void* type) { do_native_call(env, type); }
