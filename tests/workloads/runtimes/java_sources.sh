#!/bin/bash
# Usage: java_sources.sh DIR COUNT. Writes DIR/Many.java, with that many classes for javac to chew.
set -euo pipefail
{
  echo 'import java.util.*; import java.util.stream.*;'
  for ((i = 0; i < $2; ++i)); do
    cat <<END
class Shelf$i<T extends Comparable<T>> {
  final Map<String, List<T>> items = new TreeMap<>();
  Map<Integer, Set<String>> bySize() {
    return items.entrySet().stream().filter(entry -> entry.getValue().size() > $i)
        .collect(Collectors.groupingBy(entry -> entry.getValue().size(),
            Collectors.mapping(Map.Entry::getKey, Collectors.toSet())));
  }
  Optional<T> least() { return items.values().stream().flatMap(List::stream).min(Comparable::compareTo); }
  String describe() {
    StringBuilder text = new StringBuilder();
    for (var entry : items.entrySet()) text.append(entry.getKey() + "=" + entry.getValue().size());
    return text.toString();
  }
}
END
  done
} >"$1/Many.java"
