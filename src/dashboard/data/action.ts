import { useMutation, useQueryClient } from "@tanstack/react-query";

/** A change of state. Afterwards all that is on screen is fetched again, whether or not the change was refused. */
export function useAction<Result, Input = void>(perform: (input: Input) => Promise<Result>) {
  const cache = useQueryClient();
  return useMutation({ mutationFn: perform, gcTime: 0, onSettled: () => void cache.invalidateQueries() });
}
