// What the dashboard reads of the API's answers. /v1/openapi.json has the whole of them.

type State =
  | "discovered"
  | "pending"
  | "booting"
  | "awaiting-install"
  | "installing"
  | "rebooting"
  | "installed"
  | "joining"
  | "joined"
  | "failed";
type MachineName = string;
type Mac = string;
type Address = string;
/** RFC 3339. */
type Time = string;
type Child = Node | string | number | false | null | undefined | Child[];

interface Whoami {
  token: string;
  role: "read-only" | "admin";
  version: string;
  domain: string | null;
}

interface Brief {
  name: MachineName;
  state: State;
  since: Time | null;
  status: string;
  mac: Mac[];
  ip: Address | null;
  profile: string | null;
  cluster: string | null;
  power: string | null;
}

interface Changes {
  changed: Brief[];
  removed: MachineName[];
}

interface Disk {
  path: string;
  bytes: number;
  serial: string;
  model: string;
  contents: string;
  signature: string;
}

interface Facts {
  arch: string;
  firmware: string;
  cpus: number;
  cpu_model: string;
  memory_bytes: number;
  vendor: string;
  product: string;
  serial: string;
  nics: { name: string; mac: Mac; carrier: boolean }[];
  disks: Disk[];
}

interface Machine extends Omit<Brief, "power"> {
  role: string | null;
  netboot: "address" | "installer" | "disk" | "rescue";
  protected: boolean;
  deadline: Time | null;
  rescue: string | null;
  order: { wipe: boolean; hold: boolean; expires: Time } | null;
  install: { disk: Disk | null; began: Time } | null;
  failure: { step: string; cause: string; log: string[]; resume: string } | null;
  facts: Facts | null;
  power: { driver: string; address: string; state: string | null; checked: Time | null; fault: string | null } | null;
}

interface Done {
  notes: string[];
  machine: Machine;
}

interface Explanation {
  timeline: { time: Time; via: string; times: number; summary: string }[];
  cause: string;
  stopped: string;
  why: string;
  next: string;
  notes: string[];
}

interface LifecycleEvent {
  id: number;
  time: Time;
  stage: string;
  state: State;
  summary: string;
}

interface StepLog {
  step: string;
  try: number;
  began: Time;
  end: string | null;
  output: string;
}

interface Cluster {
  name: string;
  kind: string;
  phase: string;
  status: string;
  details: string[];
  version: string | null;
  endpoint: string | null;
  joined: number;
  members: { name: MachineName; role: string; state: State; status: string }[];
}

interface Lease {
  mac: Mac | null;
  ip: Address;
  network: string;
  hostname: string | null;
  expires: Time;
}

interface StoredImage {
  name: string;
  kind: string | null;
  source: string | null;
  distribution: string | null;
  version: string | null;
  state: string;
  problem: string | null;
  bytes: number;
  machines: number;
  download: { bytes: number; total_bytes: number } | null;
}

interface Networks {
  problems: string[];
  other_dhcp_servers: { address: Address; interface: string }[];
}

/** A part of the page. It stops working when the signal that it was made with is aborted. */
type Page = (signal: AbortSignal) => HTMLElement;
