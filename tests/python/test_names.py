"""C++ and Python offer the same public names, but for those in the tables below.

A function may be a member of Tensor or dtype in one language alone, and C++ declares those of
`nn.functional` at its top level or in `nn`. C++'s plain structs, enums and aliases of standard
types need no counterpart, since Python has keywords, tuples, strings and built-in types for them.
"""

import os
import re
import subprocess
from pathlib import Path
from types import ModuleType

import sievegrad as sg

ROOT = Path(__file__).parents[2]
ADVICE = "Add each name to the language that lacks it, or correct the tables in this file."

# C++'s name for a namespace of Python, where it is another.
NAMESPACES = {
    "autograd.functional": "autograd",
    "export": "",
    "nn.attention": "attention",
    "utils.checkpoint": "autograd",
    "utils.data": "data",
}

# Python's name, and C++'s for the same thing.
SPELLINGS = {
    # C++ has taken these words.
    "std": "stddev",
    "bool": "boolean",
    "int": "int32",
    "long": "int64",
    "float": "float32",
    "double": "float64",
    "half": "float16",
    "export.export": "export_program",
    "export.load": "load_program",
    "export.save": "save_program",
    # C++'s types start with a capital, and its scopes are guards.
    "device": "Device",
    "dtype": "DType",
    "layout": "Layout",
    "Size": "Shape",
    "no_grad": "NoGradGuard",
    "enable_grad": "GradModeGuard",
    "inference_mode": "NoGradGuard",
    # These are too short or too long without Python's modules around them.
    "export.Dim": "DynamicDim",
    "autograd.FunctionCtx": "autograd::Context",
}

PYTHON_ALONE = {
    "They take other Python libraries' objects.": (
        "as_tensor from_dlpack from_numpy from_scipy from_torch"
    ),
    "In C++ a wrong type does not compile.": "TypeError is_tensor",
    "They are PyTorch's second names for an operation, a dtype or a member of Tensor.": (
        "absolute arccos arccosh arcsin arcsinh arctan arctan2 arctanh clip divide fix greater "
        "greater_equal less less_equal multiply negative not_equal subtract true_divide numel "
        "BFloat16Tensor BoolTensor ByteTensor CharTensor DoubleTensor FloatTensor HalfTensor "
        "IntTensor LongTensor"
    ),
    "C++ has them in its standard library, or needs none.": "e inf nan newaxis pi",
    "In C++, permute and contiguous give any order in memory.": (
        "memory_format channels_last channels_last_3d contiguous_format preserve_format"
    ),
    "C++ registers a tensor by a call, not by its type.": "nn.Parameter nn.Buffer",
    "C++'s sizes are plain integers.": "export.SymInt",
    "Python's loader takes any objects, and C++'s the tensors themselves.": (
        "utils.data.Dataset utils.data.TensorDataset"
    ),
}

CPP_ALONE = {
    "Python has numbers, tuples, slices and lists for these.": (
        "Dims Index Literal Operand Scalar io::Value"
    ),
    "Python writes them as x[...].": "index slice",
    "They take pointers or C++ types.": "dtype_of from_blob from_host",
    "Python has str() and methods for them.": "to_string autograd::to_string autograd::to_html",
    "It takes C++'s State. Optimizer.follow_patterns is in both languages.": "optim::carry_state",
    "Python's random functions take a generator as an argument.": "GeneratorGuard",
    "Python looks for right_inverse on any module.": "nn::utils::parametrize::Parametrization",
    "Python's squeeze takes a tuple too.": "squeeze_dims",
    "Python has it in linalg alone, as PyTorch does.": "vector_norm",
    "Python keeps these types private.": (
        "HookHandle PerRankRandomGuard nn::Convolution nn::RecurrentCell nn::Recurrence "
        "sparsity::Schedule "
        "optim::BuiltInOptimizer optim::lr_scheduler::BuiltInScheduler "
        "optim::lr_scheduler::BuiltInGroupScheduler"
    ),
    "Python's results and keywords vary, so one function does the work of two.": (
        "argmedian io::read_named_edges"
    ),
    "Python's check_sparse_tensor_invariants has them as static methods.": (
        "sparse::invariant_checks_enabled sparse::set_invariant_checks"
    ),
    "Python saves and loads a dict of state_dicts, which needs no help.": (
        "io::checkpoint io::restore"
    ),
}


def listed(table):
    return {name for names in table.values() for name in names.split()}


def python_names(module=sg, prefix=""):
    """The dotted names in every `__all__`."""
    for name in module.__all__:
        member = getattr(module, name)
        if isinstance(member, ModuleType):
            yield from python_names(member, f"{prefix}{name}.")
        else:
            yield prefix + name


def in_cpp(dotted):
    space, _, name = dotted.rpartition(".")
    qualified = f"{NAMESPACES.get(space, space)}.{name}".lstrip(".").replace(".", "::")
    return SPELLINGS.get(dotted, qualified)


def declared_name(statement):
    """What a statement in a namespace declares, if Python should have it too."""
    statement = re.sub(r"^template <[^>]*>|\[\[.*?\]\]", "", statement).strip()
    if re.match(r"enum |struct \w+$|using namespace|using \w+ = (std::|void)", statement):
        return None
    found = (
        re.match(r"(?:class|struct) (\w+)", statement)
        or re.match(r"using (?:\w*::)*(\w+)", statement)
        or re.search(r"(operator)\b|(\w+) ?(?:\(|=|$)", statement)
    )
    return found and found[found.lastindex]


def declarations(header):
    """The qualified names that a header's text declares in public namespaces."""
    text = re.sub(r'"(?:\\.|[^"\\\n])*"|//.*|^#(?:.*\\\n)*.*', "", header, flags=re.MULTILINE)
    scopes = []  # A namespace's name for each open brace, or None for any other.
    for statement, end in re.findall(r"([^{};]*)([{};])", text):
        statement = " ".join(statement.split())
        namespace = re.fullmatch(r"(?:inline )?namespace ([\w:]+)", statement)
        if end != "}" and scopes and all(scopes) and not namespace and statement[:1].isidentifier():
            top, *inner = "::".join(scopes).split("::")
            name = declared_name(statement)
            if top == "sievegrad" and "detail" not in inner and name not in (None, "operator"):
                yield "::".join([*inner, name])
        if end == "{":
            scopes.append(namespace and namespace[1])
        elif end == "}":
            scopes.pop()


def cpp_names():
    headers = ROOT.glob("*/include/sievegrad/*/*.h")
    return {name for header in headers for name in declarations(header.read_text())}


def missing_in_cpp(names):
    """Those of the qualified names that <sievegrad/sievegrad.h> does not give."""
    names = sorted(names)
    lines = ["#include <sievegrad/sievegrad.h>", '#line 1 "names"']
    lines += [f"namespace n{i} {{ using sievegrad::{name}; }}" for i, name in enumerate(names)]
    folders = [ROOT / "include", *ROOT.glob("*/include")]
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only", "-xc++", "-"]
    command += [f"-I{folder}" for folder in folders]
    done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
    failed = re.findall(r"^names:(\d+):\d+: error", done.stderr, re.MULTILINE)
    assert failed or done.returncode == 0, done.stderr
    return {names[int(line) - 1] for line in failed}


def test_cpp_has_every_name_of_python():
    header = (ROOT / "core/include/sievegrad/core/tensor.h").read_text()
    members = set(re.findall(r"^  Tensor (\w+)\(", header, re.MULTILINE))
    missing = missing_in_cpp(set(map(in_cpp, python_names()))) - members
    assert missing == set(map(in_cpp, listed(PYTHON_ALONE))), ADVICE


def test_python_has_every_name_of_cpp():
    offered = set(map(in_cpp, python_names())) | set(vars(sg.Tensor)) | set(vars(sg.dtype))
    offered |= {space + name for name in sg.nn.functional.__all__ for space in ("", "nn::")}
    assert cpp_names() - offered == listed(CPP_ALONE), ADVICE


def test_the_reader_of_headers_finds_each_kind_of_declaration():
    header = """
        namespace sievegrad::detail { class Hidden {}; }
        namespace sievegrad {
        struct Options { int member = 0; };  // Tensor comment();
        std::vector<Tensor> function(const Options& options = {}, std::string text = "};");
        inline Tensor operator+(Tensor a) { return local(a); }
        inline constexpr Device constant{};
        namespace nn {
        template <class T> class Layer : public Module { void method(); };
        struct Plain : Module {};
        using Alias = detail::Activation<relu>;
        using sievegrad::brought;
        }}"""
    in_nn = ["nn::Layer", "nn::Plain", "nn::Alias", "nn::brought"]
    assert list(declarations(header)) == ["function", "constant", *in_nn]
