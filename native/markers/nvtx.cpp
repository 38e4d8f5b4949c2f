// NVTX 3. Every library that includes its headers loads us through NVTX_INJECTION64_PATH and
// offers its own function tables to fill.
#include "cuda/backend.h"
#include "markers/markers.h"
#include "markers/nvtx_types.h"

namespace wavetap::nvtx {
namespace {

using Attributes = nvtxEventAttributes_t;
using Payload = nvtxPayloadData_t;

std::string utf8(const wchar_t* text) {
  std::string result;
  for (; text && *text; ++text) {
    uint32_t code = *text;
    if (code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) code = 0xFFFD;
    int continuations = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
    constexpr uint8_t kLead[] = {0, 0xC0, 0xE0, 0xF0};
    result += char(kLead[continuations] | code >> 6 * continuations);
    while (continuations-- > 0) result += char(0x80 | (code >> 6 * continuations & 0x3F));
  }
  return result;
}

// The ways in which NVTX describes a marker; see markers.h.
struct Wide {
  const wchar_t* text;
  const Domain& domain;

  template <class Open>
  EventId operator()(ThreadLog& log, Open open) const {
    return open(log.intern(utf8(text), &domain.scope));
  }
  watch::Ticket watch() const { return watch::begin(utf8(text)); }
};

struct FromPayloads {
  const Payload* payloads;
  size_t count;
  const Domain& domain;

  template <class Open>
  EventId operator()(ThreadLog& log, Open open) const {
    EventId event = open(log.intern(payload_message(domain, payloads, count), &domain.scope));
    add_payloads(log, event, domain, payloads, count);
    return event;
  }
  watch::Ticket watch() const { return watch::begin(payload_message(domain, payloads, count)); }
};

struct FromAttributes {
  const Attributes* attributes;
  const Domain& domain;

  template <class Open>
  WAVETAP_INLINE EventId operator()(ThreadLog& log, Open open) const {
    if (WAVETAP_UNLIKELY(!attributes)) return open(log.intern("", &domain.scope));
    EventId event =
        open(with_name([&](const auto& name) { return log.intern(name, &domain.scope); }));
    if (attributes->payloadType != NVTX_PAYLOAD_UNKNOWN) add_payload(log, event);
    if (attributes->category != 0) add_category(log, event);
    return event;
  }

  watch::Ticket watch() const {
    return attributes ? with_name([](std::string_view name) { return watch::begin(name); }) : 0;
  }

  template <class Use>
  WAVETAP_INLINE auto with_name(Use use) const -> decltype(use("")) {
    const nvtxMessageValue_t& message = attributes->message;
    switch (attributes->messageType) {
      case NVTX_MESSAGE_TYPE_ASCII:
        return use(message.ascii ? message.ascii : "");
      case NVTX_MESSAGE_TYPE_UNICODE:
        return use(utf8(message.unicode));
      case NVTX_MESSAGE_TYPE_REGISTERED:
        return use(message.registered ? message.registered->text.c_str() : "");
      default:
        return use(payload_message(domain, payloads(), payload_count()));
    }
  }

  const Payload* payloads() const {
    return reinterpret_cast<const Payload*>(attributes->payload.ullValue);
  }
  size_t payload_count() const {
    return attributes->payloadType == NVTX_PAYLOAD_TYPE_EXT ? std::max(attributes->reserved0, 0)
                                                            : 0;
  }

  void add_payload(ThreadLog& log, EventId event) const {
    const auto& payload = attributes->payload;
    switch (attributes->payloadType) {
      case NVTX_PAYLOAD_TYPE_UNSIGNED_INT64:
        return log.add_property(event, "payload", format::kValueUnsigned, payload.ullValue);
      case NVTX_PAYLOAD_TYPE_INT64:
        return log.add_integer(event, "payload", payload.llValue);
      case NVTX_PAYLOAD_TYPE_UNSIGNED_INT32:
        return log.add_integer(event, "payload", payload.uiValue);
      case NVTX_PAYLOAD_TYPE_INT32:
        return log.add_integer(event, "payload", payload.iValue);
      case NVTX_PAYLOAD_TYPE_DOUBLE:
        return log.add_real(event, "payload", payload.dValue);
      case NVTX_PAYLOAD_TYPE_FLOAT:
        return log.add_real(event, "payload", payload.fValue);
      case NVTX_PAYLOAD_TYPE_EXT:
        return add_payloads(log, event, domain, payloads(), payload_count());
      default:
        capture_file::count_loss(format::Loss::kUnreadPayload);
    }
  }

  void add_category(ThreadLog& log, EventId event) const {
    if (const std::string* category = domain.category_names.find(attributes->category)) {
      log.add_text(event, "nvtx_category", *category);
    } else {
      log.add_integer(event, "nvtx_category", attributes->category);
    }
  }
};

// Each takes the domain, then the members of `Describe` that the NVTX function provides.
template <class Describe, class... Arguments>
struct InDomain {
  static Describe describe(const Domain& domain, Arguments... arguments) {
    if constexpr (std::is_same_v<Describe, markers::Named>) {
      return {arguments..., &domain.scope};
    } else {
      return {arguments..., domain};
    }
  }
  static void mark(nvtxDomainHandle_t handle, Arguments... arguments) {
    const Domain& domain = domain_of(handle);
    if (domain.wanted) markers::mark(describe(domain, arguments...), domain.sources);
  }
  static WAVETAP_INLINE int push(nvtxDomainHandle_t handle, Arguments... arguments) {
    const Domain& domain = domain_of(handle);
    if (!domain.wanted) return NVTX_NO_PUSH_POP_TRACKING;
    return markers::push(&domain.scope, describe(domain, arguments...), domain.sources);
  }
  static nvtxRangeId_t start(nvtxDomainHandle_t handle, Arguments... arguments) {
    const Domain& domain = domain_of(handle);
    return domain.wanted ? markers::start(describe(domain, arguments...), domain.sources)
                         : markers::kUnrecordedRange;
  }
};

using AsciiMarkers = InDomain<markers::Named, const char*>;
using WideMarkers = InDomain<Wide, const wchar_t*>;
using AttributeMarkers = InDomain<FromAttributes, const Attributes*>;
using PayloadMarkers = InDomain<FromPayloads, const Payload*, size_t>;

WAVETAP_INLINE int pop_with_payloads(nvtxDomainHandle_t handle, const Payload* payloads,
                                     size_t count) {
  const Domain& domain = domain_of(handle);
  if (!domain.wanted) return NVTX_NO_PUSH_POP_TRACKING;
  RangeStack::Entry range = markers::pop(&domain.scope);
  if (WAVETAP_UNLIKELY(count > 0)) {
    if (Writer log; log) add_payloads(*log, range.event, domain, payloads, count);
  }
  return range.level;
}
int pop(nvtxDomainHandle_t handle) { return pop_with_payloads(handle, nullptr, 0); }

void end_with_payloads(nvtxDomainHandle_t handle, nvtxRangeId_t range, const Payload* payloads,
                       size_t count) {
  if (range == markers::kUnrecordedRange) return;
  EventId event = markers::stop(range);
  if (Writer log; log) add_payloads(*log, event, domain_of(handle), payloads, count);
}
void end(nvtxDomainHandle_t handle, nvtxRangeId_t range) {
  end_with_payloads(handle, range, nullptr, 0);
}

void name_category(nvtxDomainHandle_t handle, uint32_t category, const char* name) {
  auto& names = domain_of(handle).category_names;
  const std::string* known = names.find(category);
  if (name && !(known && *known == name)) names.set(category, name);
}
void name_thread(uint32_t thread, const char* name) { markers::set_name({"thread", thread}, name); }

// Equal texts share a handle, so a program that registers in a loop does not grow our memory.
nvtxStringHandle_t register_string(nvtxDomainHandle_t, const char* text) {
  static Registry<std::string_view, nvtxStringHandle_t> strings;  // Its keys are in the handles.
  std::string_view key = text ? text : "";
  if (const nvtxStringHandle_t* known = strings.find(key)) return *known;
  auto* made = new nvtxStringRegistration_st{std::string(key)};
  nvtxStringHandle_t handle = strings.find_or_add(made->text, [made] { return made; });
  if (handle != made) delete made;
  return handle;
}

nvtxDomainHandle_t create_domain(const char* name) {
  static Registry<std::string, Domain*> domains;
  std::string key = name ? name : "";
  return domains.find_or_add(key, [&] {
    return new Domain(key.c_str(),
                      markers::wanted() || (key == "NCCL" && settings().wants("rccl")));
  });
}

void create_default_domain() {
  [[maybe_unused]] static Domain* const once = default_domain =
      new Domain(nullptr, markers::wanted());
}

uint8_t is_enabled(nvtxDomainHandle_t handle) { return domain_of(handle).wanted; }

// Adapters from the functions above to the other forms in which NVTX has them.
template <auto function, class... Arguments>
auto in_default_domain(Arguments... arguments) {
  return function(nullptr, arguments...);
}
template <auto function, class... Arguments>
struct WithWideName {
  static auto call(Arguments... arguments, const wchar_t* name) {
    return function(arguments..., utf8(name).c_str());
  }
};

class Module {
 public:
  Module(const NvtxExportTableCallbacks& callbacks, NvtxCallbackModule module) {
    if (!callbacks.GetModuleFunctionTable(module, &table_, &size_)) table_ = nullptr;
  }
  template <class Function>
  void set(unsigned slot, Function* function) {
    if (table_ && slot < size_ && table_[slot]) {
      *table_[slot] = reinterpret_cast<NvtxFunctionPointer>(function);
    }
  }

 private:
  NvtxFunctionTable table_ = nullptr;
  unsigned size_ = 0;
};

void fill_default_domain(Module core) {
  core.set(NVTX_CBID_CORE_MarkEx, in_default_domain<AttributeMarkers::mark, const Attributes*>);
  core.set(NVTX_CBID_CORE_MarkA, in_default_domain<AsciiMarkers::mark, const char*>);
  core.set(NVTX_CBID_CORE_MarkW, in_default_domain<WideMarkers::mark, const wchar_t*>);
  core.set(NVTX_CBID_CORE_RangeStartEx,
           in_default_domain<AttributeMarkers::start, const Attributes*>);
  core.set(NVTX_CBID_CORE_RangeStartA, in_default_domain<AsciiMarkers::start, const char*>);
  core.set(NVTX_CBID_CORE_RangeStartW, in_default_domain<WideMarkers::start, const wchar_t*>);
  core.set(NVTX_CBID_CORE_RangeEnd, in_default_domain<end, nvtxRangeId_t>);
  core.set(NVTX_CBID_CORE_RangePushEx,
           in_default_domain<AttributeMarkers::push, const Attributes*>);
  core.set(NVTX_CBID_CORE_RangePushA, in_default_domain<AsciiMarkers::push, const char*>);
  core.set(NVTX_CBID_CORE_RangePushW, in_default_domain<WideMarkers::push, const wchar_t*>);
  core.set(NVTX_CBID_CORE_RangePop, in_default_domain<pop>);
  constexpr auto name_default_category = in_default_domain<name_category, uint32_t, const char*>;
  core.set(NVTX_CBID_CORE_NameCategoryA, name_default_category);
  core.set(NVTX_CBID_CORE_NameCategoryW, WithWideName<name_default_category, uint32_t>::call);
  core.set(NVTX_CBID_CORE_NameOsThreadA, name_thread);
  core.set(NVTX_CBID_CORE_NameOsThreadW, WithWideName<name_thread, uint32_t>::call);
}

void fill_domains(Module core) {
  core.set(NVTX_CBID_CORE2_DomainMarkEx, AttributeMarkers::mark);
  core.set(NVTX_CBID_CORE2_DomainRangeStartEx, AttributeMarkers::start);
  core.set(NVTX_CBID_CORE2_DomainRangeEnd, end);
  core.set(NVTX_CBID_CORE2_DomainRangePushEx, AttributeMarkers::push);
  core.set(NVTX_CBID_CORE2_DomainRangePop, pop);
  core.set(NVTX_CBID_CORE2_DomainNameCategoryA, name_category);
  core.set(NVTX_CBID_CORE2_DomainNameCategoryW,
           WithWideName<name_category, nvtxDomainHandle_t, uint32_t>::call);
  core.set(NVTX_CBID_CORE2_DomainRegisterStringA, register_string);
  core.set(NVTX_CBID_CORE2_DomainRegisterStringW,
           WithWideName<register_string, nvtxDomainHandle_t>::call);
  core.set(NVTX_CBID_CORE2_DomainCreateA, create_domain);
  core.set(NVTX_CBID_CORE2_DomainCreateW, WithWideName<create_domain>::call);
}

void fill_stream_names(Module driver, Module runtime) {
  driver.set(NVTX_CBID_CUDA_NameCuStreamA, cuda::name_stream);
  driver.set(NVTX_CBID_CUDA_NameCuStreamW, WithWideName<cuda::name_stream, void*>::call);
  runtime.set(NVTX_CBID_CUDART_NameCudaStreamA, cuda::name_stream);
  runtime.set(NVTX_CBID_CUDART_NameCudaStreamW, WithWideName<cuda::name_stream, void*>::call);
}

void fill_payload_extension(const nvtxExtModuleSegment_t& segment) {
  auto set = [&](size_t slot, auto* function) {
    if (slot < segment.slotCount)
      segment.functionSlots[slot] = reinterpret_cast<intptr_t>(function);
  };
  set(NVTX3EXT_CBID_nvtxPayloadSchemaRegister, register_schema);
  set(NVTX3EXT_CBID_nvtxPayloadEnumRegister, register_enum);
  set(NVTX3EXT_CBID_nvtxMarkPayload, PayloadMarkers::mark);
  set(NVTX3EXT_CBID_nvtxRangePushPayload, PayloadMarkers::push);
  set(NVTX3EXT_CBID_nvtxRangePopPayload, pop_with_payloads);
  set(NVTX3EXT_CBID_nvtxRangeStartPayload, PayloadMarkers::start);
  set(NVTX3EXT_CBID_nvtxRangeEndPayload, end_with_payloads);
  set(NVTX3EXT_CBID_nvtxDomainIsEnabled, is_enabled);
}

}  // namespace

WAVETAP_EXPORT int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t get_export_table) {
  auto* callbacks =
      static_cast<const NvtxExportTableCallbacks*>(get_export_table(NVTX_ETID_CALLBACKS));
  if (!callbacks || !attachment::is_in_use()) return 0;
  create_default_domain();
  fill_default_domain({*callbacks, NVTX_CB_MODULE_CORE});
  fill_domains({*callbacks, NVTX_CB_MODULE_CORE2});
  fill_stream_names({*callbacks, NVTX_CB_MODULE_CUDA}, {*callbacks, NVTX_CB_MODULE_CUDART});
  return 1;
}

WAVETAP_EXPORT int InitializeInjectionNvtxExtension(nvtxExtModuleInfo_t* module) {
  if (!attachment::is_in_use()) return 0;
  create_default_domain();
  if (module->moduleId == NVTX_EXT_PAYLOAD_MODULEID && module->segmentsCount > 0) {
    // NCCL brings version 0x0103, whose slots and structures are the same.
    if (module->compatId == 0x0103 || module->compatId == 0x0104) {
      fill_payload_extension(module->segments[0]);
    }
  }
  return 1;
}

}  // namespace wavetap::nvtx
