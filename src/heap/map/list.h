// An intrusive doubly linked list that is valid when zeroed.
#pragma once

namespace sticky::heap {

template <typename T>
struct Link {
  T* previous;
  T* next;
};

// `Item` derives from `Base`, which has the link.
template <typename Item, typename Base, Link<Base> Base::* kLink>
class List {
 public:
  [[nodiscard]] Item* front() const { return static_cast<Item*>(front_); }
  [[nodiscard]] Item* back() const { return static_cast<Item*>(back_); }
  static Item* before(const Item& item) { return static_cast<Item*>((item.*kLink).previous); }
  static Item* after(const Item& item) { return static_cast<Item*>((item.*kLink).next); }

  void push_back(Item& item) {
    item.*kLink = {back_, nullptr};
    (back_ != nullptr ? (back_->*kLink).next : front_) = &item;
    back_ = &item;
  }

  void remove(Item& item) {
    const Link<Base> link = item.*kLink;
    (link.previous != nullptr ? (link.previous->*kLink).next : front_) = link.next;
    (link.next != nullptr ? (link.next->*kLink).previous : back_) = link.previous;
    item.*kLink = {};
  }

  // For an item that can be in no other list by this link.
  [[nodiscard]] bool holds(const Item& item) const {
    return (item.*kLink).previous != nullptr || front_ == &item;
  }

  // The visitor may remove the item that it is given.
  template <typename Visit>
  void for_each(Visit visit) const {
    for (Item* item = front(); item != nullptr;) {
      Item* const following = after(*item);
      visit(*item);
      item = following;
    }
  }

 private:
  Base* front_ = nullptr;
  Base* back_ = nullptr;
};

}  // namespace sticky::heap
