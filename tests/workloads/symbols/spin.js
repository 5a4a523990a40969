// Runs long enough in hotInNode for it to be compiled and sampled.
function hotInNode(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum = (sum + i * i) % 1000003;
  return sum;
}

while (process.cpuUsage().user < 600000) hotInNode(200000);
