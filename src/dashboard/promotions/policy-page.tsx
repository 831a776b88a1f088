import type { RoutingPolicy } from "../../client/index.ts";
import { pollInterval, useGet } from "../data.ts";
import { useProjectOf, useSession } from "../session/session.ts";
import { moment } from "../ui/format.ts";
import { Page, Section } from "../ui/layout.tsx";
import { Loaded } from "../ui/loaded.tsx";
import { PolicyChange } from "./change.tsx";
import { Promoting } from "./promoting.tsx";
import { WHILE_SUITES_RUN } from "./suite-standings.tsx";

export function PolicyPage({ id }: { id: string }) {
  const { data: policy, error } = useGet("/v1/routing_policies/{id}", { params: { id } });
  useProjectOf(policy);
  const project = useGet("/v1/projects/{id}", policy ? { params: { id: policy.project_id } } : null, {
    refetchInterval: pollInterval(false),
  });
  const liveId = project.data?.routing_policy_id;
  const live = useGet("/v1/routing_policies/{id}", liveId ? { params: { id: liveId } } : null);
  const from = liveId === null ? null : live.data;
  const data = policy && from !== undefined ? { from, to: policy } : undefined;
  return (
    <Page
      title="Routing policy"
      about={policy && project.data && `For ${project.data.name}, made ${moment(policy.created_at)}`}
      back={["Routing", "/settings/routing"]}
    >
      <Loaded query={{ data, error: error ?? project.error ?? live.error }}>
        {(change) =>
          liveId === id ? (
            <Section title="Production uses this policy">
              <PolicyChange {...change} />
            </Section>
          ) : (
            <Proposed {...change} />
          )
        }
      </Loaded>
    </Page>
  );
}

function Proposed({ from, to }: { from: RoutingPolicy | null; to: RoutingPolicy }) {
  const { api } = useSession();
  const params = { id: to.id };
  const readiness = useGet("/v1/routing_policies/{id}/readiness", { params }, WHILE_SUITES_RUN);
  return (
    <div className="with-aside">
      <Section title="The change" about="Against the project's policy today. Production does not use it yet.">
        <PolicyChange from={from} to={to} />
      </Section>
      <Promoting
        readiness={readiness}
        trial={{ staged: true, routing_policy_id: to.id }}
        called="auto"
        isAskedBy={({ kind, subject }) => kind === "routing_policy" && subject === to.id}
        promote={(request) => api.post("/v1/routing_policies/{id}/promote", { ...request, params })}
      />
    </div>
  );
}
