import { Table } from "@mantine/core";
import type { ReactNode } from "react";

export interface Column<Row> {
  title: string;
  cell(row: Row): ReactNode;
  /** For numbers and buttons. */
  end?: boolean;
}

interface DataTableProps<Row> {
  name: string;
  rows: Row[];
  rowKey(row: Row): string | number;
  /** A column may be left out with a false value. */
  columns: (Column<NoInfer<Row>> | false)[];
}

/** On a narrow screen each row becomes a block, in which each cell carries its column's title. */
export function DataTable<Row>({ name, rows, rowKey, columns }: DataTableProps<Row>) {
  const shown = columns.filter((column) => column !== false);
  return (
    <div className="data-table">
      <Table aria-label={name} verticalSpacing="sm" horizontalSpacing="md">
        <Table.Thead>
          <Table.Tr>
            {shown.map(({ title, end }) => (
              <Table.Th key={title} data-end={end}>
                {title}
              </Table.Th>
            ))}
          </Table.Tr>
        </Table.Thead>
        <Table.Tbody>
          {rows.map((row) => (
            <Table.Tr key={rowKey(row)}>
              {shown.map(({ title, cell, end }) => (
                <Table.Td key={title} data-title={title} data-end={end}>
                  <div>{cell(row)}</div>
                </Table.Td>
              ))}
            </Table.Tr>
          ))}
        </Table.Tbody>
      </Table>
    </div>
  );
}
