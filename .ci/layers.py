"""An import-linter contract for layers told by patterns, so that it also holds for capabilities not yet written."""

from fnmatch import fnmatchcase

from importlinter import Contract, ContractCheck, fields, output


class PatternLayers(Contract):
    """`layers` runs from the top down. Each is some patterns; a module that matches none is in the layer `*`."""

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
