"""The shape of the package's imports. Late imports and those for type checking count."""

import ast
from pathlib import Path

import mobilediag

PACKAGE = Path(mobilediag.__file__).parent
FILES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imported_names(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "a relative import"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


TREES = {module: ast.parse(path.read_text(encoding="utf-8")) for module, path in FILES.items()}
NAMES = {module: [n for n in imported_names(tree) if n.startswith("mobilediag")] for module, tree in TREES.items()}


def module_of(name):
    return name if name in FILES else name.rpartition(".")[0]


def package_of(module):
    return module if FILES[module].name == "__init__.py" else module.rpartition(".")[0]


def lazily_dispatched(module):
    """The modules of its own that a package's `__init__` imports inside a function, to keep them off a scan's path."""
    late = [name for node in TREES[module].body if isinstance(node, ast.FunctionDef) for name in imported_names(node)]
    return {module_of(name) for name in late if name.startswith(f"{module}.")}


def test_no_two_files_import_each_other():
    imports = {module: set(map(module_of, names)) - lazily_dispatched(module) for module, names in NAMES.items()}
    assert "mobilediag.base.defaults" in imports["mobilediag.cli.scan"]
    assert [(one, other) for one in imports for other in imports[one] if one < other and one in imports[other]] == []


def test_no_package_imports_a_private_module_or_name_of_another():
    private = [
        (module, name)
        for module, names in NAMES.items()
        for name in names
        if "._" in name and package_of(module_of(name)) != package_of(module)
    ]
    assert private == []
