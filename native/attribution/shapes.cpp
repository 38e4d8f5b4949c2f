#include "attribution/shapes.h"

#include <algorithm>
#include <cstring>

#include "attribution/python_layout.h"
#include "attribution/torch_headers.h"
#include "core/library.h"

namespace wavetap::attribution {
namespace {

enum Word : int64_t { kOther, kFlag, kInteger, kIntegers, kTensor, kTensors };

// By c10::ScalarType, whose numbers are part of PyTorch's saved files.
constexpr struct {
  int64_t number;
  const char* name;
} kTypes[] = {{15, "bf16"}, {6, "f32"},  {5, "f16"}, {4, "i64"},  {0, "u8"},  {1, "i8"},
              {2, "i16"},   {3, "i32"},  {7, "f64"}, {8, "c32"},  {9, "c64"}, {10, "c128"},
              {11, "bool"}, {23, "f8"},  {24, "f8"}, {25, "f8"},  {26, "f8"}, {27, "u16"},
              {28, "u32"},  {29, "u64"}, {44, "f8"}, {45, "f4x2"}};

constexpr int kValueBytes = 16, kTag = 8, kListItems = 16;
// From a tensor's number of dimensions, on through its sizes and strides.
constexpr int kSizes = 8, kElements = 96, kTypeNumber = 104;
constexpr int64_t kInlineDimensions = 5, kMostIntegers = 8;

int dimensions_offset;
struct {
  int tensor, integer, flag, list;
} tags;

// We make a tensor through PyTorch's stable C interface, and look where its sizes went.
bool find_dimensions(void* library) {
  int (*make)(int64_t, const int64_t*, const int64_t*, int type, int device, int index, Object*);
  int (*release)(Object);
  constexpr int64_t kProbeSizes[] = {3, 5, 7}, kProbeStrides[] = {35, 7, 1};
  Object handle;
  if (!load_symbol(library, "aoti_torch_empty_strided", make) ||
      !load_symbol(library, "aoti_torch_delete_tensor_object", release) ||
      make(3, kProbeSizes, kProbeStrides, kTypes[0].number, 0, -1, &handle) != 0) {
    return false;
  }
  for (int offset = 8; offset <= 88; offset += 8) {
    Object place = at(handle, 0) + offset;
    if (at<int64_t>(place, 0) == 3 && !memcmp(place + kSizes, kProbeSizes, sizeof kProbeSizes) &&
        !memcmp(place + kSizes + 8 * kInlineDimensions, kProbeStrides, sizeof kProbeStrides) &&
        at<int64_t>(place, kElements) == 105 &&
        at<uint16_t>(place, kTypeNumber) == kTypes[0].number) {
      dimensions_offset = offset;
    }
  }
  release(handle);
  return dimensions_offset != 0;
}

const char* type_name(int64_t number) {
  for (const auto& type : kTypes) {
    if (type.number == number) return type.name;
  }
  return nullptr;
}

std::string joined(const int64_t* numbers, int64_t count) {
  std::string text;
  for (int64_t index = 0; index < count; ++index) {
    text += (index ? "," : "") + std::to_string(numbers[index]);
  }
  return text;
}

bool is_contiguous(const int64_t* sizes, const int64_t* strides, int64_t count) {
  for (uint64_t expected = 1; count-- > 0; expected *= sizes[count]) {
    if (sizes[count] > 1 && uint64_t(strides[count]) != expected) return false;
  }
  return true;
}

}  // namespace

bool Shapes::prepare(void* library, const std::string& path) {
  TorchHeader values(path, "ATen/core/ivalue.h"), counted(path, "c10/util/intrusive_ptr.h");
  auto tag = [&](const char* name) { return values.place_in("TORCH_FORALL_TAGS", name); };
  tags = {tag("Tensor"), tag("Int"), tag("Bool"), tag("GenericList")};
  return std::min({tags.tensor, tags.integer, tags.flag, tags.list}) > 0 &&
         values.declares({"Payloadpayload;Tagtag{IValue::Tag::None};"}) &&
         (counted.declares({"std::atomic<uint64_t>combined_refcount_;"}) ||
          counted.declares({"std::atomic<uint32_t>refcount_;", "<uint32_t>weakcount_;"})) &&
         TorchHeader(path, "ATen/core/List.h")
             .declares({"ListImplfinal:publicc10::intrusive_ptr_target{"
                        "usinglist_type=std::vector<IValue>;",
                        "elementType_);list_typelist;"}) &&
         find_dimensions(library);
}

void Shapes::take(const char* values, size_t count, bool keeps_integers) {
  for (Object value = values; count-- > 0; value += kValueBytes) {
    int tag = at<int>(value, kTag);
    if (tag == tags.tensor) {
      add_tensor(at(value, 0) + dimensions_offset);
    } else if (tag == tags.list) {
      add_list(at(value, 0));
    } else if (tag == tags.flag) {
      add(kFlag), add(value[0]);
    } else if (tag == tags.integer && keeps_integers) {
      add(kInteger), add(at<int64_t>(value, 0));
    } else {
      add(kOther);
    }
  }
}

void Shapes::add_tensor(const char* tensor) {
  int64_t count = at<int64_t>(tensor, 0);
  bool is_inline = count <= kInlineDimensions;
  Object sizes = is_inline ? tensor + kSizes : at(tensor, kSizes);
  Object strides = sizes + 8 * (is_inline ? kInlineDimensions : count);
  add(kTensor), add(at<uint16_t>(tensor, kTypeNumber)), add(count);
  for (Object numbers : {sizes, strides}) {
    for (int index = 0; index < count; ++index) add(at<int64_t>(numbers, 8 * index));
  }
}

// An optimizer's lists hold hundreds of tensors, so only their total is kept.
void Shapes::add_list(const char* list) {
  Object first = at(list, kListItems), end = at(list, kListItems + 8);
  int64_t count = (end - first) / kValueBytes;
  int tag = count ? at<int>(first, kTag) : -1;
  for (Object item = first; item < end; item += kValueBytes) {
    if (at<int>(item, kTag) != tag) return add(kOther);
  }
  if (tag == tags.tensor) {
    uint64_t elements = 0;
    for (Object item = first; item < end; item += kValueBytes) {
      elements += at<uint64_t>(at(item, 0) + dimensions_offset, kElements);
    }
    add(kTensors), add(at<uint16_t>(at(first, 0) + dimensions_offset, kTypeNumber));
    add(elements), add(count);
  } else if ((tag == tags.integer || tag == tags.flag) && count <= kMostIntegers) {
    add(kIntegers), add(count);
    for (Object item = first; item < end; item += kValueBytes) {
      add(tag == tags.flag ? item[0] : at<int64_t>(item, 0));
    }
  } else {
    add(kOther);
  }
}

std::string Shapes::text() const {
  std::string text;
  size_t known_length = 0;
  for (const int64_t* word = words_; word < words_ + count_;) {
    std::string part;
    switch (*word++) {
      case kFlag:
        part = *word++ ? "true" : "false";
        break;
      case kInteger:
        part = std::to_string(*word++);
        break;
      case kIntegers:
        part = "(" + joined(word + 1, word[0]) + ")";
        word += 1 + word[0];
        break;
      case kTensors:
        if (const char* type = type_name(word[0])) {
          part = type + ("[" + std::to_string(word[1])) + "] in " + std::to_string(word[2]);
        }
        word += 3;
        break;
      case kTensor: {
        const int64_t count = word[1], *sizes = word + 2, *strides = sizes + count;
        if (const char* type = type_name(word[0])) {
          part = type + ("[" + joined(sizes, count)) + "]";
          if (!is_contiguous(sizes, strides, count)) part += "{" + joined(strides, count) + "}";
        }
        word = strides + count;
      }
    }
    text += (text.empty() ? "" : ", ") + (part.empty() ? "_" : part);
    if (!part.empty()) known_length = text.size();
  }
  return text.substr(0, known_length);
}

}  // namespace wavetap::attribution
