// The answers of /api/v1/page/*, which service/page/*.cpp write. Null is unknown.

type Query = Record<string, string | undefined>;
type State = "healthy" | "unobserved" | "affected" | "possible" | "faulty";

interface LinkQuery extends Query {
  from: string;
  to: string;
  cable?: string;
}

interface Suspect {
  label: string;
  probability: number;
  link?: LinkQuery;
  scope?: Query;
  charted?: { link: LinkQuery };
}

interface Harm {
  symptom: string;
  added_delay_us: number | null;
  loss_rate: number | null;
  rate_gbps: number | null;
}

interface Finding extends Harm {
  id: string;
  number?: number;
  headline: string;
  suspect: Suspect;
  alternatives: Suspect[];
  alternative_count: number;
  either_way: boolean;
  cause: string;
  confidence: number;
  began: number | null;
  ended: number | null;
  outcome: "open" | "recovered" | "unmeasured" | "repaired";
  evidence: string[];
  next_steps: string[];
  silenced_until: number | null;
}

interface Overview {
  version: string;
  now: number;
  recorded_at: number | null;
  status: "healthy" | "degraded" | "unknown";
  reason: string;
  groups: string[];
  store_up: boolean;
  summary: {
    nics: number;
    switches: number;
    links: number;
    unobserved: number;
    findings: number;
    flows: number;
    packets: number;
    typical_rtt_us: number | null;
    least_delay_us: number | null;
    least_rate_loss: number | null;
    agents: number;
    silent_agents: number;
  };
  findings: Finding[];
  suspects: (Suspect & { reason: string })[];
  doubts: Finding[];
  closed: Finding[];
  silences: { target: string; reason: string; until: number }[];
  notes: string[];
}

interface Direction {
  port: string;
  state: State;
  delay_us: number | null;
  loss_rate: number | null;
}

interface Cable {
  link: LinkQuery;
  out: Direction;
  back: Direction;
}

interface Box {
  tier: number;
  name: string;
  last?: string;
  count: number;
  state: State;
  focus?: boolean;
  label?: string;
  scope: Query;
}

interface Mark extends Harm {
  from: number;
  to: number;
  number: number;
  finding: string;
  certain: boolean;
  likeliest: boolean;
  either_way: boolean;
  link: LinkQuery;
}

type Bundle = [lower: number, upper: number, cables: number, unobserved: number];

interface Scene {
  kind: "fabric" | "group" | "switch" | "NIC" | "host";
  title: string;
  tiers: string[];
  marks: Mark[];
  boxes: Box[];
  bundles: Bundle[];
  cables: Cable[];
  host?: { scope: Query };
}

type Sample = [begin: number, end: number, packets: number, lost: number, delay_us: number | null];

interface LinkHistory {
  cable: Cable;
  rate_gbps: number | null;
  out: Sample[];
  back: Sample[];
  episodes: [began: number | null, ended: number | null][];
  least_delay_us: number | null;
}

interface Band {
  first: string;
  last: string;
  count: number;
}

type HeatCell = [
  flows: number,
  delay_us: number | null,
  loss: number | null,
  rtt_us: number | null,
];

interface HeatMap {
  rows: Band[];
  columns: Band[];
  cells: (HeatCell | null)[];
  grouped: boolean;
  least_delay_us: number | null;
}

interface Paged<Row> {
  total: number;
  offset: number;
  size: number;
  rows: Row[];
}

interface Agent {
  host: string;
  version: string;
  state: "reporting" | "troubled" | "silent";
  quiet_s: number;
  nics: number;
  problems: string[];
  cpu_ratio: number | null;
  resident_bytes: number | null;
  spooled_bytes: number | null;
}

interface Match {
  name: string;
  kind: string;
  by: string;
  scope: Query;
  link?: LinkQuery;
}

// The rest are of the routes in docs/repair.md, whose text is not yet printable.

interface CableName {
  a: string;
  b: string;
  a_port?: string;
  b_port?: string;
}

interface Incident {
  id: number;
  began: number;
  ended: number | null;
  outcome: Finding["outcome"];
  headline: string;
  from?: string;
  to?: string;
  evidence: string[];
  proof?: { t: number; text: string };
}

interface Trend {
  measure: string;
  limit: number;
  points: [time: number, value: number][];
}

interface CableEnd {
  node: string;
  port?: string;
  module?: string;
  serial?: string;
  link_downs: number[];
  swaps: { t: number; serial: string }[];
  charts: Trend[];
}

interface Past {
  t: number;
  incidents: Incident[];
  cables: (CableName & { incidents: number; suspect: boolean; ends?: CableEnd[] })[];
  actions: { t: number; action: string; subject: string; outcome: string; detail: string }[];
  summary: { incidents: number };
  finding?: Incident;
  work?: string[];
}

interface Risks {
  at_risk: (CableName & { reasons: string[]; days_left: number | null; chart: Trend })[];
  summary: { ports: number };
}

interface Drivers {
  failures: {
    headline: string;
    cause: string;
    stands_out?: string;
    count: number;
    hosts: number;
    versions: {
      component: string;
      version: string;
      hosts_hit: number;
      hosts: number;
      jobs_hit: number;
      jobs: number;
    }[];
  }[];
}

interface Answers {
  drivers: Drivers;
  overview: Overview;
  fabric: Scene;
  link: LinkHistory;
  heat: HeatMap;
  unobserved: Paged<Cable>;
  agents: Paged<Agent>;
  incidents: Past;
  record: Past;
  risks: Risks;
  access: { may_write: boolean };
  search: { total: number; results: Match[] };
}

// A box in the drawing, whose middle is at x and y.
interface Placed {
  box: Box;
  row: number;
  x: number;
  y: number;
  width: number;
  height: number;
  upright: boolean;
}

// What h() takes as children.
type Content = Node | string | false | null | undefined | Content[];
type Attributes = Record<string, string | number | boolean | null | undefined>;
