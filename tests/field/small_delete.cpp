// Deletes through a base class that has no virtual destructor, as shipped programs do.
struct Base {
  long head[3];
};
template <int Longs>
struct Derived : Base {
  long tail[Longs];
};

int main() {
  Base* volatile objects[] = {new Derived<1>, new Derived<500>, new Derived<500000>};
  for (Base* object : objects) {
    delete object;
  }
}
