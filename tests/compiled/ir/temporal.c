// FLAGS: -O2 -fsticky=temporal

void other(void);

// One check serves an object, whatever the index, and no byte is compared with the guard value.
// CHECK-LABEL: @anywhere(
// CHECK: __sticky_check
// CHECK-NOT: {{__sticky_check|-33}}
// CHECK: ret i32
int anywhere(const int* array, long first, long second) { return array[first] + array[second]; }

// CHECK-LABEL: @after_a_call(
// CHECK: __sticky_check
// CHECK: @other
// CHECK: __sticky_check
int after_a_call(const int* array) {
  const int first = array[0];
  other();
  return first + array[1];
}

// CHECK-LABEL: @indexed_in_a_loop(
// CHECK-NOT: __sticky_measure
// CHECK: {{^}}}
long indexed_in_a_loop(const long* next, long at) {
  while (at > 9) at = next[at];
  return at;
}
