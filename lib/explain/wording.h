// The phrases and commands that findings share.
#pragma once

#include "lib/explain/comparison.h"

namespace profd::explain {

// "python3 api.py"
std::string Label(const ProgramName& program);

// "0.42", "3.1" or "120".
std::string Amount(double amount);

// "1 thread", "12 threads" or "0.42 threads".
std::string Threads(double mean);

// "up from 0.1" or "up from none".
std::string UpFrom(double usual);

// In backquotes, and short: a Python function is without its file's folder.
std::string Code(std::string_view function);

// " in `parse`, under `serve`". Empty if there is no function.
std::string InCode(const GrownCode& code);

// "for a lock", "for the disk" and so on.
std::string_view WaitedFor(WaitReason reason);

// "profctl top --since A --until B", and then the options.
std::string TopCommand(const Comparison& comparison, std::string_view options);
std::string DiffCommand(const Comparison& comparison, std::string_view options);
std::string ThreadsCommand(const Comparison& comparison, Nanos time, std::string_view options);
std::string CommOption(const ProgramName& program);

// To the second, or to the millisecond if it has to be.
std::string TypedTime(Nanos wall_time);

}  // namespace profd::explain
