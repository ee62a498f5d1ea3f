// Churns buffers that malloc serves, beside a heap of Node's own, which a sweep has to scan.
const count = Number(process.argv[2]);
const records = Array.from({ length: count }, (_, id) => ({ id, name: `record ${id}` }));
const recent = new Array(1000);

const start = process.hrtime.bigint();
for (let step = 0; step < count; step++) {
  const buffer = Buffer.allocUnsafeSlow(500 + ((step * 7919) % 16000));
  recent[step % recent.length] = buffer.fill(records[step].name);
}
console.log(`time\t${Number(process.hrtime.bigint() - start) / 1e9}`);
