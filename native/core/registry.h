#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <utility>

namespace wavetap {

// A map that only grows and takes no lock, so that a fork or a signal cannot leave it locked.
//
// It is a tree in which the next two bits of a key's hash choose the branch. So it has no table to
// resize, an empty one is one pointer, and a look-up among a million keys visits ten nodes.
template <class Key, class Value>
class Registry {
 public:
  const Value* find(const Key& key) const {
    uint64_t path = path_to(key);
    Link* link = &root_;
    Node* node = descend(link, path, key);
    return node ? &node->latest.load()->value : nullptr;
  }

  // Hides any earlier value of the key. That stays in memory, since a thread may be reading it.
  void set(const Key& key, Value value) {
    auto [node, is_new] = node_for(key, [&] { return value; });
    if (is_new) return;
    auto* version = new Version{std::move(value), node->latest.load()};
    while (!node->latest.compare_exchange_weak(version->hidden, version)) {
    }
  }

  // Threads that race for one key all get the same value.
  template <class Make>
  const Value& find_or_add(const Key& key, Make make) {
    return node_for(key, make).first->latest.load()->value;
  }

 private:
  struct Node;
  using Link = std::atomic<Node*>;
  struct Version {
    Value value;
    Version* hidden;
  };
  struct Node {
    Link branches[4];
    Key key;
    Version first;
    std::atomic<Version*> latest{&first};
  };

  // The hash of a number is that number, whose top bits would all be alike.
  static uint64_t path_to(const Key& key) { return std::hash<Key>{}(key) * 0x9E3779B97F4A7C15; }

  // Stops at the key's node, or at the empty link where it belongs.
  static Node* descend(Link*& link, uint64_t& path, const Key& key) {
    for (; Node* node = link->load(); path <<= 2) {
      if (node->key == key) return node;
      link = &node->branches[path >> 62];
    }
    return nullptr;
  }

  // Also tells whether the node is new.
  template <class Make>
  std::pair<Node*, bool> node_for(const Key& key, Make make) {
    uint64_t path = path_to(key);
    Link* link = &root_;
    for (Node* made = nullptr;;) {
      if (Node* known = descend(link, path, key)) {
        delete made;
        return {known, false};
      }
      if (!made) made = new Node{{}, key, {make(), nullptr}};
      if (Node* none = nullptr; link->compare_exchange_strong(none, made)) return {made, true};
    }
  }

  mutable Link root_{nullptr};
};

}  // namespace wavetap
