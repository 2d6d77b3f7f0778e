// The answers under /api/v1/wan/, which service/wan/answers.cpp writes.

type WanRow = Record<string, string | number | undefined>;

interface WanLink {
  circuit: string;
  from_site: string;
  to_site: string;
  utilisation?: number;
  full_since?: number;
  riser?: { user: string; workflow: string; bits_per_second: number };
}

interface WanSeries {
  since: number;
  until: number;
  first: number;
  step_s: number;
  steps: number;
  seconds: number[];
  links: WanLink[];
  link?: WanLink;
  bits_per_second?: number;
  layers: { labels: Record<string, string> | null; bytes: number[] }[];
  switch: (number | null)[];
  unowned: (number | null)[];
}

interface WanTop {
  total_bytes: number;
  groups: number;
  rows: WanRow[];
  unowned?: (WanLink & { bytes: number })[];
}

interface WanCoverage {
  sites: string[];
  rows: {
    from_site: string;
    to_site: string;
    bytes: number;
    coverage?: number;
    switch_bytes?: number;
    unowned_bytes?: number;
    pending_bytes?: number;
  }[];
}

interface WanAnswers {
  series: WanSeries;
  top: WanTop;
  coverage: WanCoverage;
  budget: { rows: WanRow[] };
  peers?: { rows: WanRow[] };
}
