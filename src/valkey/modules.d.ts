declare module "*.sh" {
  const text: string;
  export default text;
}

declare module "*/piscina/dist/worker.js";
