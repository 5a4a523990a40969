// Spins in hotInNode until it is killed.
function hotInNode(n) {
  let sum = 0;
  for (let i = 0; i < n; i++) sum = (sum + i * i) % 1000003;
  return sum;
}

for (let i = 0; i < 20; i++) hotInNode(100000);
require('fs').writeSync(1, 'warm\n');
for (;;) hotInNode(100000);
