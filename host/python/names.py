"""Keeps a variant's nodes in the model's own names, whatever fusing them has done."""

from graphs import nested_nodes, readers_of, replace_input, unused_name

import onnx

Readers = dict[str, list[onnx.NodeProto]]


def name_unnamed(graph: onnx.GraphProto) -> None:
    """The quantiser tells nodes apart by name. These are the names that wmk gives the float model's nodes."""
    taken = {node.name for node in graph.node}
    for index, node in enumerate(node for node in graph.node if node.op_type != "Constant"):
        node.name = node.name or unused_name(f"{node.op_type}_{index}", taken)


class Origins:
    """The names and the metadata that a graph has had so far."""

    def __init__(self, graph: onnx.GraphProto) -> None:
        self.metadata: dict[str, list[onnx.StringStringEntryProto]] = {}
        self.producers: dict[str, str] = {}
        self.tensors: set[str] = set()
        name_unnamed(graph)
        self.remember(graph)

    def remember(self, graph: onnx.GraphProto) -> None:
        for node in graph.node:
            self.tensors.update(node.input, node.output)
            if node.name:
                self.metadata[node.name] = list(node.metadata_props)
                self.producers.update(dict.fromkeys(node.output, node.name))

    def restore(self, graph: onnx.GraphProto) -> None:
        """Names each new node after its layer. Every node gets back its metadata, which `--by module` reads."""
        readers = readers_of(graph)
        origins = [self.origin_of(node, readers) for node in graph.node]
        taken = set(self.metadata)
        gone = taken - {node.name for node in graph.node}
        for node, origin in zip(graph.node, origins, strict=True):
            if not node.metadata_props:
                node.metadata_props.extend(self.metadata.get(origin, []))
            if node.name in self.metadata:
                continue
            if node.op_type == "Gemm" and origin in gone:
                # `diff` finds a product's counterpart by its name, so that stays when a bias is fused into it.
                node.name = origin
                gone.remove(origin)
            else:
                layer = origin.rpartition("/")[0] if "/" in origin else origin
                node.name = unused_name(f"{layer}/{node.op_type}", taken)
                taken.add(node.name)
        self.name_new_tensors(graph, readers)
        self.remember(graph)

    def origin_of(self, node: onnx.NodeProto, readers: Readers) -> str:
        """The old node that `node` stands for: the one that its name starts with, or whose result it leads to."""
        name: str = node.name
        while name and name not in self.metadata:
            name = name.rpartition("/")[0]
        if name:
            return name
        result = node.output[0]
        if result in self.producers:
            return self.producers[result]
        return self.origin_of(readers[result][0], readers) if readers[result] else ""

    def name_new_tensors(self, graph: onnx.GraphProto, readers: Readers) -> None:
        """The quantiser names its own nodes after tensors."""
        types = {value.name: value for value in graph.value_info}
        self.tensors.update(name for node in nested_nodes(graph.node) for name in node.input)

        def rename(old: str, wanted: str) -> str:
            if old in self.tensors or not readers[old]:
                return old
            new = unused_name(wanted, self.tensors)
            self.tensors.add(new)
            for reader in readers[old]:
                replace_input(reader, old, new)
            if old in types:
                types[old].name = new
            return new

        for node in graph.node:
            node.output[:] = [rename(old, f"{node.name}_output_{index}") for index, old in enumerate(node.output)]
        # ONNX Runtime 1.31 can't load a file with its own `gemm_input_shape` if it then fuses one more Gemm.
        for constant in graph.initializer:
            if constant.data_type == onnx.TensorProto.INT64 and readers[constant.name]:
                constant.name = rename(constant.name, f"{readers[constant.name][0].name}_constant")
