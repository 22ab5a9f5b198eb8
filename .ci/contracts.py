"""The kinds of import rule that import-linter lacks."""

from fnmatch import fnmatchcase

from importlinter import Contract, ContractCheck, fields, output


class PatternLayers(Contract):
    """Layers told by patterns, so that they also hold for capabilities not yet written.

    `layers` runs from the top down. A module that matches no pattern is in the layer `*`.
    """

    layers = fields.ListField(subfield=fields.StringField())

    def _depth(self, module):
        for depth, layer in enumerate(self.layers):
            patterns = [pattern for pattern in layer.split() if pattern != "*"]
            if any(fnmatchcase(f"{module}.", f"seams.{pattern}.*") for pattern in patterns):
                return depth
        return len(self.layers) - 1 if module == "seams" else self.layers.index("*")

    def check(self, graph, verbose):
        upward = [
            f"{importer} imports {imported}, which is in a layer above it."
            for importer in sorted(graph.modules)
            for imported in sorted(graph.find_modules_directly_imported_by(importer))
            if imported.startswith("seams.") and self._depth(imported) < self._depth(importer)
        ]
        return ContractCheck(kept=not upward, metadata={"upward": upward})

    def render_broken_contract(self, check):
        for line in check.metadata["upward"]:
            output.print_error(line)


class FrontDoors(Contract):
    """From outside `package`, only it and its folders' `__init__` are imported, less those that are `closed`.

    One of its folders may also import another's `tables`, to join them, and anything in a closed one.
    """

    package = fields.StringField()
    closed = fields.ListField(subfield=fields.StringField())
    open = fields.ListField(subfield=fields.StringField())

    def _path(self, module):
        return module.removeprefix(self.package).split(".")[1:] if f"{module}.".startswith(f"{self.package}.") else None

    def _allowed(self, importer, imported):
        source, target = self._path(importer), self._path(imported)
        if not target or imported in self.open:
            return True
        if source is None:
            return len(target) == 1 and target[0] not in self.closed
        shared = target[0] in self.closed or target[1:] in ([], ["tables"])
        return shared or not source or source[0] in (target[0], *self.closed)

    def check(self, graph, verbose):
        broken = [
            f"{importer} imports {imported}. Export what it needs from the folder's __init__.py."
            for importer in sorted(graph.modules)
            for imported in sorted(graph.find_modules_directly_imported_by(importer))
            if not self._allowed(importer, imported)
        ]
        return ContractCheck(kept=not broken, metadata={"broken": broken})

    def render_broken_contract(self, check):
        for line in check.metadata["broken"]:
            output.print_error(line)
