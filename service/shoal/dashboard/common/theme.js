// Light or dark: the system's choice until the user makes one. It runs before the first paint.
{
  const system = matchMedia("(prefers-color-scheme: dark)");
  const root = document.documentElement;
  const systems = () => (system.matches ? "dark" : "light");

  const apply = () => {
    root.dataset.theme = localStorage.getItem("shoal.theme") ?? systems();
    root.classList.toggle("dark-mode", root.dataset.theme === "dark"); // for Swagger UI
    dispatchEvent(new Event("themechange"));
  };

  addEventListener("click", (event) => {
    if (event.target.id !== "theme") return;
    const wanted = root.dataset.theme === "dark" ? "light" : "dark";
    if (wanted === systems()) localStorage.removeItem("shoal.theme");
    else localStorage.setItem("shoal.theme", wanted);
    apply();
  });
  system.addEventListener("change", apply);
  apply();
}
