"""PAPI's device query, ported line by line: a summary of the types, then each attribute that PAPI has."""

from sysdetect import Cpu, DeviceType, enum_dev_type, get_dev_attr, get_dev_type_attr, papi


def print_numa_nodes(handle: DeviceType) -> None:
    """For these attributes, PAPI's index counts nodes in the place of devices."""
    for node in range(get_dev_attr(handle, 0, papi.PAPI_DEV_ATTR__CPU_UINT_NUMA_COUNT) or 0):
        size = get_dev_attr(handle, node, papi.PAPI_DEV_ATTR__CPU_UINT_NUMA_MEM_SIZE)
        threads = get_dev_attr(handle, node, papi.PAPI_DEV_ATTR__CPU_UINT_THR_PER_NUMA)
        print(f"  NUMA node {node}: {size} MiB, {threads} threads")


def print_attributes(handle: DeviceType, index: int) -> None:
    for key in handle.attributes.values():
        if key.papi and key is not Cpu.numa_nodes:
            print(f"  {key.name:<28} {get_dev_attr(handle, index, key)} {key.unit or ''}".rstrip())


def main() -> None:
    # The types that PAPI does not have, such as OpenCL, have a later id or none.
    ids = range(papi.PAPI_DEV_TYPE_ID__MAX_NUM)
    handles = [handle for handle in enum_dev_type(papi.PAPI_DEV_TYPE_ENUM__ALL) if handle.id in ids]
    for handle in handles:
        vendor = get_dev_type_attr(handle, papi.PAPI_DEV_TYPE_ATTR__CHAR_NAME)
        count = get_dev_type_attr(handle, papi.PAPI_DEV_TYPE_ATTR__INT_COUNT)
        print(f"{vendor} ({count}): {handle.status}")
    for handle in handles:
        type_id = get_dev_type_attr(handle, papi.PAPI_DEV_TYPE_ATTR__INT_PAPI_ID)
        for index in range(get_dev_type_attr(handle, papi.PAPI_DEV_TYPE_ATTR__INT_COUNT)):
            print(f"\n{handle.name} {index}")
            print_attributes(handle, index)
            if type_id == papi.PAPI_DEV_TYPE_ID__CPU:
                print_numa_nodes(handle)


if __name__ == "__main__":
    main()
